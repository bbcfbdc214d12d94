package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"github.com/busd/busd/server"
	"github.com/busd/busd/store"
)

type checkCommand struct{}

func (checkCommand) Help() string {
	return `Stop busd first. It reads every file against its checksums, and finds each message's bytes. It
changes nothing, and exits with 1 unless every store is whole.

Example:

	busd check --data ./busd-data`
}

func (checkCommand) Run(cli *commands) error {
	checked, err := server.Check(cli.Data)
	if err != nil {
		return err
	}
	printChecked(checked)
	switch err := checked.Err(); {
	case err == nil:
		return nil
	case !errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrForeign):
		return fmt.Errorf("not all of %s could be checked", cli.Data)
	case checked.Clustered:
		return fmt.Errorf("%s is damaged; empty each damaged store's directory and start busd, and its cluster rebuilds them", cli.Data)
	default:
		return fmt.Errorf("%s is damaged; put the files back, restore a backup, or run \"busd store salvage\"", cli.Data)
	}
}

func printChecked(checked server.Checked) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STORE\tFOUND")
	for _, s := range checked.Stores {
		found := fmt.Sprintf("whole: %s in %s", english.Plural(int(s.Messages), "message", ""), english.Plural(s.Fragments, "fragment", ""))
		if s.Name == server.CatalogStore {
			found = "whole: " + english.Plural(checked.Entities, "entity", "entities")
		}
		if s.Unapplied > 0 {
			found += ", and " + english.Plural(int(s.Unapplied), "log entry", "log entries") + " still to apply"
		}
		if s.Fault != nil {
			found = strings.Join(strings.Fields(s.Fault.Error()), " ")
		}
		fmt.Fprintf(table, "%s\t%s\n", s.Name, found)
	}
	_ = table.Flush() // there is nowhere else to say so
}
