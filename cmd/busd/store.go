package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/busd/busd/server"
)

type storeCommand struct {
	Salvage salvageCommand `cmd:"" help:"Rebuild a damaged store from all that can still be read of it."`
	Discard discardCommand `cmd:"" help:"Replace a damaged store with an empty one."`
}

// repairTarget is the argument of both commands.
type repairTarget struct {
	Store string `arg:"" help:"The store's number, or \"catalog\"."`
}

func (t repairTarget) isCatalog() bool { return t.Store == server.CatalogStore }

func (t repairTarget) name() string {
	if t.isCatalog() {
		return "the catalog"
	}
	return "store " + t.Store
}

func (t repairTarget) repair(cli *commands, do func(*server.Repair) (server.RepairReport, error)) error {
	repair, err := server.OpenRepair(cli.Data, t.Store)
	if err != nil {
		return err
	}
	defer repair.Close()
	fmt.Printf("Checked %s: %s\n\n", t.name(), strings.TrimSpace(repair.Damage.Error()))
	if repair.CatalogFault != nil {
		fmt.Printf("The catalog cannot say which entities have fragments here: %v\n\n", repair.CatalogFault)
	}
	report, err := do(repair)
	if err != nil {
		return err
	}
	fmt.Printf("\nThe damaged files are in %s. Delete it when you no longer need them.\n", report.Kept)
	fmt.Printf("Start busd to put %s back in service.\n", t.name())
	return nil
}

const catalogLoss = `No message is lost: at the next start, each entity is restored from its fragments.
What only the catalog knew may be lost: which stores were disabled, and changes to
entities, deletions too, that were made while their stores were down.
`

type salvageCommand struct{ repairTarget }

func (salvageCommand) Help() string {
	return `Stop busd first. The disk needs room for a second copy of the store, since the damaged files are kept.

Example:

	busd store salvage 2 --data ./busd-data`
}

func (c *salvageCommand) Run(cli *commands) error {
	return c.repair(cli, func(repair *server.Repair) (server.RepairReport, error) {
		report, err := repair.Salvage()
		if err != nil {
			return report, err
		}
		fmt.Printf("Salvaged %s.\n", c.name())
		for _, gap := range report.Gaps {
			fmt.Printf("  - %s\n", gap)
		}
		if c.isCatalog() {
			fmt.Printf("\nEntities still in it: %s\n%s", cmp.Or(strings.Join(report.Entities, ", "), "none"), catalogLoss)
			return report, nil
		}
		printFragments(report.Fragments, "KEPT\tLOST", func(f server.RepairedFragment) string {
			if !f.Found {
				return "0\tall (number unknown)"
			}
			return fmt.Sprintf("%d\t%d", f.Kept, f.Lost)
		})
		fmt.Print(`
LOST counts only the messages that left a trace. Those whose every record was in a
missing or unreadable part of a file are lost too, and cannot be counted.
Messages that had been completed may be delivered again.
`)
		return report, nil
	})
}

type discardCommand struct {
	repairTarget
	Yes bool `short:"y" env:"-" help:"Do not ask."`
}

func (discardCommand) Help() string {
	return `Stop busd first. Every message in the store is lost; "busd store salvage" keeps those that can be read.

Example:

	busd store discard 2 --data ./busd-data`
}

func (c *discardCommand) Run(cli *commands) error {
	return c.repair(cli, func(repair *server.Repair) (server.RepairReport, error) {
		if c.isCatalog() {
			fmt.Print(catalogLoss)
		} else {
			fmt.Printf("Discarding %s loses every message in it. Its entities stay, with empty fragments.\n", c.name())
			if repair.CatalogFault == nil {
				printFragments(repair.Fragments, "LOST", func(server.RepairedFragment) string { return "all (number unknown)" })
			}
		}
		if !c.Yes && !confirm(fmt.Sprintf("Discard %s of %s?", c.name(), cli.Data)) {
			return server.RepairReport{}, errors.New("nothing was discarded; answer yes, or pass --yes")
		}
		report, err := repair.Discard()
		if err == nil {
			fmt.Printf("\nDiscarded %s.\n", c.name())
		}
		return report, err
	})
}

func confirm(question string) bool {
	fmt.Fprintf(os.Stderr, "\n%s [y/N] ", question)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func printFragments(fragments []server.RepairedFragment, heading string, cells func(server.RepairedFragment) string) {
	if len(fragments) == 0 {
		fmt.Println("\nNo entity is known to have a fragment here.")
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	rows := []string{"\nENTITY\tFRAGMENT\t" + heading}
	for _, f := range fragments {
		rows = append(rows, cmp.Or(f.Entity, "(unknown)")+"\t"+strconv.Itoa(int(f.Index))+"\t"+cells(f))
	}
	_, _ = fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush()
}
