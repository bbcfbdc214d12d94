// Command busd runs a message broker.
package main

import (
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/busd/busd/internal/version"
	"github.com/busd/busd/server"
)

type commands struct {
	Data       string           `default:"./busd-data" placeholder:"DIR" help:"Data directory (default ${default}). Store N is in DIR/stores/N, which may be a mount point."`
	OwnVersion kong.VersionFlag `name:"version" env:"-" help:"Print the version."`

	Run     runCommand     `cmd:"" default:"withargs" help:"Run a node. This is the default."`
	Restore restoreCommand `cmd:"" help:"Make a new data directory from a backup."`
	Check   checkCommand   `cmd:"" help:"Check a data directory without changing it, while busd is stopped."`
	Store   storeCommand   `cmd:"" help:"Repair a damaged store, while busd is stopped."`

	LocalCluster localClusterCommand `cmd:"" help:"Run a cluster of three nodes on loopback, for development."`
	Probe        probeCommand        `cmd:"" help:"Exit with 0 if a node is ready, for a health check."`
	Secrets      secretsCommand      `cmd:"" help:"Write secrets to files, where there is no shell to do it."`
	Version      versionCommand      `cmd:"" help:"Print the version."`
}

const description = `A message broker with Azure Service Bus's semantics.

With no flags it runs a complete node. Manage it with busctl.`

// printHelp follows the list of commands with the flags of the default one, which are what most readers came for.
func printHelp(options kong.HelpOptions, asked *kong.Context) error {
	if err := kong.DefaultHelpPrinter(options, asked); err != nil || asked.Selected() != nil {
		return err
	}
	run, err := kong.Trace(asked.Kong, []string{"run"})
	if err != nil {
		return err
	}
	fmt.Fprintln(asked.Stdout)
	return kong.DefaultHelpPrinter(options, run)
}

func main() {
	var cli commands
	parser := kong.Must(&cli, kong.Name("busd"), kong.Description(description), kong.DefaultEnvars("BUSD"),
		kong.Help(printHelp),
		kong.Vars{"listen": server.DefaultListen, "http": server.DefaultHTTP, "version": version.Line("busd")})
	invocation, err := parser.Parse(os.Args[1:])
	if err != nil {
		parser.Errorf("%v", err)
		os.Exit(2)
	}
	if err := invocation.Run(&cli); err != nil {
		parser.Errorf("%v", err)
		os.Exit(1)
	}
}
