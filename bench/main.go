// Command bench measures busd beside other durable work queues, on loopback and
// on Linux. The script run, beside it, installs them and starts it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sys/unix"
)

type config struct {
	Rows          []string      `default:"${rows}" enum:"${rows}" placeholder:"ROW" help:"What to measure (default ${default})."`
	Brokers       []string      `default:"${brokers}" enum:"${brokers}" placeholder:"NAME" help:"What to run (default ${default})."`
	Rounds        int           `default:"3" help:"Rounds of each row that has no backlog."`
	Duration      time.Duration `default:"3s" help:"How long a flow sends."`
	Backlog       int           `default:"${backlog}" help:"Messages in a backlog; backlog-128-x10 has ten times as many."`
	BacklogRounds int           `default:"1" help:"Rounds of each row that has a backlog."`
	Cache         string        `required:"" env:"BENCH_CACHE" type:"existingdir" placeholder:"DIR" help:"Where the servers are installed."`
	Data          string        `type:"existingdir" placeholder:"DIR" help:"Where the servers' data goes, on a real disk (default the cache)."`
}

func (c *config) Validate() error {
	if c.Rounds < 1 || c.BacklogRounds < 1 || c.Duration <= 0 {
		return errors.New("--rounds, --backlog-rounds and --duration must be positive")
	}
	if limit := maxMessages / 10; c.Backlog < 1 || c.Backlog > limit {
		return fmt.Errorf("--backlog is %d, and must be from 1 to %d", c.Backlog, limit)
	}
	return nil
}

func main() {
	log.SetFlags(0)
	var rowNames, brokerNames []string
	for _, r := range rows {
		rowNames = append(rowNames, r.name)
	}
	for _, b := range brokers {
		brokerNames = append(brokerNames, b.name)
	}
	var c config
	cli := kong.Parse(&c, kong.Name("bench/run"), kong.Description("Measure busd beside NATS JetStream, Redis Streams and RabbitMQ."),
		kong.Vars{"rows": strings.Join(rowNames, ","), "brokers": strings.Join(brokerNames, ","), "backlog": fmt.Sprint(fullBacklog)})
	c.Data = cmp.Or(c.Data, c.Cache)
	cli.FatalIfErrorf(requireDisk(c.Data))
	debug.SetGCPercent(800) // the driver shares its cores with the server

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	measured, err := measure(ctx, c)
	cli.FatalIfErrorf(err)
	fmt.Print(report{c, measured}.markdown())
}

// requireDisk refuses a directory in memory, where fsync is free.
func requireDisk(dir string) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if fs.Type == unix.TMPFS_MAGIC {
		return fmt.Errorf("%s is in memory (tmpfs): give --data a directory on a disk", dir)
	}
	return nil
}

// measure interleaves the brokers, so that a drift in the machine's speed falls on all alike.
func measure(ctx context.Context, c config) (samples, error) {
	measured := samples{}
	for round := 1; round <= max(c.Rounds, c.BacklogRounds); round++ {
		for _, r := range rows {
			if !slices.Contains(c.Rows, r.name) || round > r.rounds(c) {
				continue
			}
			for _, b := range brokers {
				if _, entered := r.setups[b.name]; !entered || !slices.Contains(c.Brokers, b.name) {
					continue
				}
				title := fmt.Sprintf("round %d, %s, %s", round, r.name, b.name)
				res, err := runTrial(ctx, c, r, b)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", title, err)
				}
				log.Printf("%s: %s", title, res)
				measured.add(r.name, b.name, res)
			}
		}
	}
	if len(measured) == 0 {
		return nil, errors.New("none of these brokers runs any of these rows")
	}
	return measured, nil
}
