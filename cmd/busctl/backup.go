package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/client"
)

type backupCommand struct {
	File  string `arg:"" help:"The file to write, or - for stdout."`
	Force bool   `help:"Replace the file if it exists, once the new backup is whole."`
}

func (backupCommand) Help() string {
	return `It copies the whole node or cluster, through any node, while sends and receives go on. The file has
every message and key in the clear, and only its owner can read it. Example:

	busctl backup monday.busd
	busd restore monday.busd --data ./restored`
}

type backupView struct {
	File    string    `json:"file"`
	Bytes   int64     `json:"bytes"`
	Stores  int       `json:"stores"`
	TakenAt time.Time `json:"taken_at"`
}

func (cmd *backupCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	view := backupView{File: cmd.File}
	download := func(to io.Writer) error {
		err := view.download(ctx, c, out, to)
		if err != nil && ctx.Err() != nil {
			return errInterrupted
		}
		return err
	}
	if cmd.File == "-" {
		if isTerminal(os.Stdout) {
			return errors.New("a backup is not text; name a file, or redirect stdout")
		}
		return download(out.stdout)
	}
	if err := writeWhole(cmd.File, cmd.Force, download); err != nil {
		return err
	}
	return out.result(view, linef("Backed up %s to %s (%s).", plural(view.Stores, "store"), view.File, humanize.IBytes(uint64(view.Bytes))))
}

func (v *backupView) download(ctx context.Context, c *client.Client, out *output, to io.Writer) error {
	backup, err := c.Backup(ctx)
	if err != nil {
		return err
	}
	defer backup.Close()
	v.Stores, v.TakenAt = backup.Stores, backup.TakenAt
	bar := newProgress(out, "Backing up", inBytes)
	defer bar.clear()
	for total := int64(backup.MessageBytes); err == nil; {
		var n int64
		n, err = io.CopyN(to, backup, 1<<20)
		if v.Bytes += n; v.Bytes > total {
			total = 0 // it was only a guide
		}
		bar.show(v.Bytes, total)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
