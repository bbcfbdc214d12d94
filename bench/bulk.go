package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/busd/busd/client"
)

const pageLength = 250

var (
	exportRate  = metric{"export", "k msg/s"}
	importRate  = metric{"import", "k msg/s"}
	backupRate  = metric{"backup", "k msg/s"}
	restoreRate = metric{"restore", "k msg/s"}
)

// bulkRow parks a fifth of --backlog, and times work that goes through it all.
func bulkRow(name, title string, work func(*trial, result) error, changes ...func(*row)) row {
	r := twin(name, title, "flow-1k", partitioned, changes...)
	r.backlogs = 0.2
	r.workload = func(t *trial) (result, error) {
		if err := t.open(); err != nil {
			return nil, err
		}
		if err := t.park("", plan{}); err != nil {
			return nil, err
		}
		res := result{}
		return res, work(t, res)
	}
	return r
}

// shows gives a row other rates to show.
func shows(rates ...metric) func(*row) {
	return func(r *row) {
		r.lines = nil
		for _, rate := range rates {
			r.lines = append(r.lines, line{metric: rate}, line{metric: rate, over: "flow-1k"})
		}
	}
}

// clockParked times a step that goes once through what is parked.
func (t *trial) clockParked(res result, rate metric, step func() error) error {
	cost := serverCPU
	if rate != flowRate {
		cost.name += " to " + rate.name
	}
	return t.clock(res, rate, cost, func(time.Time) (int64, error) { return int64(t.Backlog), step() })
}

// readAll times a reader, which must enter every message in the ledger.
func readAll(read func(*trial) error) func(*trial, result) error {
	return func(t *trial, res result) error {
		t.parked.Store(0)
		return t.clockParked(res, flowRate, func() error { return read(t) })
	}
}

func purge(t *trial, res result) error {
	if err := t.clockParked(res, flowRate, func() error { return t.purgeParked("") }); err != nil {
		return err
	}
	return t.awaitEmpty()
}

func exportAndImport(t *trial, res result) error {
	q, file := t.busd(), filepath.Join(t.dir, "messages.jsonl")
	if _, err := q.pub.Queues().Create(t.ctx, q.name+beside, client.Fragments(fragments)); err != nil {
		return err
	}
	if err := t.clockParked(res, exportRate, t.running("busctl", "export-messages", q.name, file, "--server", q.address)); err != nil {
		return err
	}
	if err := t.clockParked(res, importRate, t.running("busctl", "import-messages", q.name+beside, file, "--server", q.address)); err != nil {
		return err
	}
	return peekParked(beside, client.StateActive)(t)
}

func backUpAndRestore(t *trial, res result) error {
	file, data := filepath.Join(t.dir, "backup.busd"), t.server.busdData()
	if err := t.clockParked(res, backupRate, t.running("busctl", "backup", file, "--server", t.busd().address)); err != nil {
		return err
	}
	t.stop()
	if err := os.RemoveAll(data); err != nil {
		return err
	}
	start := time.Now()
	if err := t.running("busd", "restore", file, "--data", data)(); err != nil {
		return err
	}
	res[restoreRate] = t.rateSince(start)
	if err := t.restart(); err != nil {
		return fmt.Errorf("starting on the restored data: %w", err)
	}
	return peekParked("", client.StateActive)(t)
}

func (t *trial) running(program string, args ...string) func() error {
	return func() error {
		_, err := t.command(io.Discard, program, args...)
		return err
	}
}
