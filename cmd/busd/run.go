package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/server"
)

type runCommand struct {
	Stores          *int       `placeholder:"N" help:"Stores of a new node or cluster (default 4). Each is a database and raft group, and fails alone."`
	Listen          string     `default:"${listen}" placeholder:"ADDR" help:"gRPC address (default ${default})."`
	Advertise       string     `placeholder:"ADDR" help:"The address that clients are told to use for this node (default: --listen)."`
	HTTP            string     `default:"${http}" placeholder:"ADDR" help:"Address of the web console, /healthz, /readyz and /metrics (default ${default}); empty for none."`
	MetricsEntities uint32     `default:"10000" placeholder:"N" help:"How many entities have metrics of their own, oldest first; the rest are summed (default ${default}). Give every node the same."`
	Azure           []string   `placeholder:"ADDR" help:"Address for Azure's SDKs: AMQP, the admin API and HTTP messaging, in TLS or plain; repeatable. Default none."`
	Topology        string     `placeholder:"FILE" help:"A file of entities, in YAML or as the Azure emulator's Config.json, to create or update before taking clients. Nothing is deleted."`
	StallTimeout    duration   `default:"5s" placeholder:"D" help:"How long a disk call may take before its store counts as failed (default ${default})."`
	Memory          size       `placeholder:"SIZE" help:"The most memory to use, such as 2GiB (default: nine tenths of the container's limit, or else half of the machine's memory)."`
	LogLevel        slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info (default), warn or error."`

	Cluster  clusterFlags  `embed:"" group:"Cluster"`
	Security securityFlags `embed:"" group:"Security"`
}

type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = api.ParseDuration(string(text))
	return err
}

func (r *runCommand) Validate() error {
	if r.Stores != nil && (*r.Stores < 1 || *r.Stores > server.MaxStores) {
		return fmt.Errorf("--stores is %d, and must be from 1 to %d", *r.Stores, server.MaxStores)
	}
	return nil
}

func (r *runCommand) Run(cli *commands) error {
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: r.LogLevel}))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	paceCollector()
	addProcessors()

	config := server.Config{
		DataDir: cli.Data, Listen: r.Listen, Advertise: r.Advertise, HTTP: r.HTTP,
		Topology: r.Topology, StallTimeout: r.StallTimeout.Duration, Memory: r.Memory.bytes, Logger: log,
	}
	if err := errors.Join(r.Cluster.apply(&config), r.Security.apply(&config)); err != nil {
		return err
	}
	config.Azure, config.MetricsEntities = r.Azure, cmp.Or(int(r.MetricsEntities), -1)
	if r.Stores != nil {
		config.Stores = *r.Stores
	}
	node, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	limitHeap(node)
	go debug.FreeOSMemory() // an idle node would keep the garbage of its start for minutes
	log.Info("listening", "grpc", node.Addr(), "http", node.HTTPAddr(), "data", cli.Data)
	printAzureSetup(os.Stdout, node)

	select {
	case <-ctx.Done():
	case <-node.Expelled().Done():
		log.Warn("stopping", "cause", context.Cause(node.Expelled()))
	}
	stop() // a second signal ends the process at once
	log.Info("draining")
	if err := node.Close(); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
