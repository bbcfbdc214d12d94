package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/busd/busd/server"
)

type restoreCommand struct {
	File   string `arg:"" help:"A file from \"busctl backup\", or - for stdin."`
	DryRun bool   `env:"-" help:"Only read the file against its checksums."`
}

func (restoreCommand) Help() string {
	return `The data directory must be new or empty. It becomes a lone node with every store, which other
nodes can join. A backup that is cut or damaged is refused, and leaves nothing behind.

Example:

	busd restore monday.busd --data ./restored
	busd --data ./restored`
}

func (c *restoreCommand) Run(cli *commands) (err error) {
	file, name := os.Stdin, "stdin"
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return err
		}
		name = c.File
		defer file.Close()
	}
	if c.DryRun {
		taken, err := server.VerifyBackup(file)
		if err != nil {
			return fmt.Errorf("cannot restore %s: %w", name, err)
		}
		fmt.Printf("The backup of %s is whole.\n", taken.UTC().Format(time.RFC3339))
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	restored, err := server.Restore(ctx, file, cli.Data)
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", name, cmp.Or(context.Cause(ctx), err))
	}
	fmt.Printf("Restored the backup of %s.\n\n", restored.Taken.UTC().Format(time.RFC3339))
	printChecked(restored.Checked)
	if restored.Secured {
		fmt.Println("\nAuthentication is on, with the keys that the backup had.")
	}
	flags := "--data " + cli.Data
	if len(restored.Regions) > 0 {
		fmt.Printf("\nThis directory now holds the messages of these regions: %s.\n", strings.Join(restored.Regions, ", "))
		flags += " --region " + strings.Join(restored.Regions, ",")
	}
	fmt.Printf("\nStart it with: busd %s\n", flags)
	return nil
}
