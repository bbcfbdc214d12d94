// Command busctl manages a busd broker, and sends and receives its messages.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/busd/busd/client"
	"github.com/busd/busd/internal/version"
)

type commands struct {
	connectionFlags
	JSON       bool             `help:"Print JSON, for scripts."`
	OwnVersion kong.VersionFlag `name:"version" help:"Print busctl's version."`

	Queue          queueCommands           `cmd:"" set:"kind=queue" help:"Manage queues."`
	Topic          topicCommands           `cmd:"" set:"kind=topic" help:"Manage topics."`
	Subscription   subscriptionCommands    `cmd:"" set:"kind=subscription" help:"Manage topics' subscriptions."`
	Rule           ruleCommands            `cmd:"" help:"Manage and test the rules by which subscriptions select messages."`
	Pin            pinCommands             `cmd:"" help:"Give keys fragments of their own."`
	HotKey         hotKeyCommands          `cmd:"" help:"Spread busy keys over several fragments."`
	Route          routeCommand            `cmd:"" help:"Say where a message or a file of keys would go, and why."`
	Send           sendCommand             `cmd:"" help:"Send a message, or a file of them."`
	Receive        receiveCommand          `cmd:"" help:"Take messages, print them, and then settle them."`
	Peek           peekCommand             `cmd:"" help:"Print messages without taking them."`
	Count          countCommand            `cmd:"" help:"Count the messages that match."`
	DLQ            dlqCommands             `cmd:"" name:"dlq" help:"Group dead letters by reason, and redrive them."`
	Message        messageCommands         `cmd:"" help:"Fix one message, by its sequence number."`
	Cancel         cancelCommand           `cmd:"" help:"Remove scheduled messages before their time."`
	ExportMessages exportMessagesCommand   `cmd:"" help:"Copy all of an entity's messages, dead letters and session state to a file."`
	ImportMessages importMessagesCommand   `cmd:"" help:"Store the messages of such a file, as they were."`
	Session        sessionCommands         `cmd:"" help:"List sessions, and manage their state."`
	Group          groupCommands           `cmd:"" help:"Show consumer groups."`
	Apply          applyCommand            `cmd:"" help:"Create and update entities to match a file."`
	Export         exportCommand           `cmd:"" help:"Print all entities' settings as a file that apply reads."`
	Key            keyCommands             `cmd:"" help:"Manage shared access keys."`
	Token          tokenCommand            `cmd:"" help:"Sign a token that expires, for a program that should not hold a key."`
	Azure          connectionStringCommand `cmd:"" name:"connection-string" help:"Print a connection string for Azure's SDKs."`
	Top            topCommand              `cmd:"" help:"Watch the rates, backlogs and stores, live."`
	Locks          locksCommand            `cmd:"" help:"List who holds which messages and sessions."`
	Connections    connectionsCommand      `cmd:"" help:"List the clients of every node."`
	Store          storeCommands           `cmd:"" help:"List stores, take them out of service, and move fragments between them."`
	Cluster        clusterCommands         `cmd:"" help:"Show and change the nodes and their replicas."`
	Backup         backupCommand           `cmd:"" help:"Copy all messages, entities and keys to a file, for busd restore."`
	Bench          benchCommand            `cmd:"" help:"Measure how fast messages are sent, received and completed."`
	Contexts       contextCommands         `cmd:"" name:"context" help:"Keep brokers' addresses and keys under names."`
	Completion     completionCommand       `cmd:"" help:"Print a script that completes commands in bash, zsh or fish."`
	Version        versionCommand          `cmd:"" help:"Print the versions of busctl and of busd."`
}

const description = `Manage a busd broker, and send and receive its messages.

Exits 0 on success, 1 on failure and 2 on wrong usage. Examples:

	busctl queue create orders --fragments 4
	busctl send orders 'two teas' --key cust-9
	busctl receive orders`

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	out := &output{stdout: os.Stdout, stderr: os.Stderr}
	var cli commands
	ctx, parser := context.Background(), newParser(&cli)
	if len(os.Args) > 1 && os.Args[1] == completeWord {
		completeLine(ctx, parser, &cli, out, os.Args[2:])
		return
	}
	invocation, err := parser.Parse(os.Args[1:])
	if e, ok := errors.AsType[*kong.ParseError](err); ok && len(os.Args) == 1 {
		parser.Stdout = os.Stderr
		_ = e.Context.PrintUsage(false) // there is nowhere else to say so
	}
	if err != nil {
		out.notef("%v (see --help)", err)
		os.Exit(exitUsage)
	}
	out.json = cli.JSON

	var c *client.Client
	// These must work while the context in use is broken, or it could not be mended.
	if name, _, _ := strings.Cut(invocation.Command(), " "); name != "context" && name != "completion" {
		if err = cli.applyContext(); err == nil {
			c, err = cli.connect(out)
		}
	}
	if err != nil {
		out.notef("%v", err)
		os.Exit(exitUsage)
	}
	// The client is not closed: a command waits for all that it reports, and
	// closing would wait again for what it has given up on.
	invocation.BindTo(ctx, (*context.Context)(nil))
	if err := invocation.Run(c, out); err != nil {
		out.notef("%s%s%s", explain(err), cli.advise(err), suggestEntity(ctx, c, err))
		os.Exit(exitFailure)
	}
}

func newParser(cli *commands) *kong.Kong {
	return kong.Must(cli, kong.Name("busctl"), kong.Description(description), kong.Vars{"version": version.Line("busctl")},
		kong.Bind(cli), kong.KindMapper(reflect.String, kong.MapperFunc(verbatim)))
}

// explain words an error, with a warning if the call may have taken effect.
func explain(err error) string {
	if e, ok := errors.AsType[*client.Error](err); ok && e.OutcomeUnknown {
		return err.Error() + " (it may have taken effect)"
	}
	return err.Error()
}

var errInterrupted = errors.New("interrupted")

// interruptible is for commands that must tidy up. Ctrl-C ends the context, and
// a closed pipe fails the write, where either would have ended the process. A
// second Ctrl-C still does.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
