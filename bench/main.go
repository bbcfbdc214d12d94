// Command bench measures busd beside other durable work queues, on loopback and
// on Linux. The script run, beside it, installs them and starts it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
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
	Rows          []string      `default:"peers,azure,backlog,features,strategies,on-call,cluster" enum:"${rows}" placeholder:"ROW" help:"Groups or rows to measure, of ${enum} (default all)."`
	Brokers       []string      `default:"${brokers}" enum:"${brokers}" placeholder:"NAME" help:"What to run (default ${default})."`
	Rounds        int           `default:"3" help:"Rounds of each row that has no fixed size."`
	Duration      time.Duration `default:"5s" help:"How long a flow sends."`
	Backlog       int           `default:"${backlog}" help:"Messages in a backlog; backlog-128-x10 has ten times as many."`
	Sessions      int           `default:"${sessions}" help:"Sessions in the rows sessions and sessions-interleaved."`
	BacklogRounds int           `default:"1" help:"Rounds of each row that has a backlog or sessions."`
	Cache         string        `required:"" env:"BENCH_CACHE" type:"existingdir" placeholder:"DIR" help:"Where the servers are installed."`
	Data          string        `type:"existingdir" placeholder:"DIR" help:"Where the servers' data goes, on a real disk (default the cache)."`
	Busd          string        `placeholder:"127.0.0.1:PORT" help:"Use this running busd, for rows that measure only a rate."`
}

func (c *config) Validate() error {
	if c.Rounds < 1 || c.BacklogRounds < 1 || c.Duration <= 0 {
		return errors.New("--rounds, --backlog-rounds and --duration must be positive")
	}
	if limit := maxMessages / 10; c.Backlog < 1 || c.Backlog > limit {
		return fmt.Errorf("--backlog is %d, and must be from 1 to %d", c.Backlog, limit)
	}
	if limit := maxMessages / sessionLength; c.Sessions < 1 || c.Sessions > limit {
		return fmt.Errorf("--sessions is %d, and must be from 1 to %d", c.Sessions, limit)
	}
	if c.Busd != "" && (!strings.HasPrefix(c.Busd, host+":") || slices.ContainsFunc(slices.Concat(azureRows, backlogRows, waitingRows, onCallRows, clusterRows), c.chose)) {
		return fmt.Errorf("--busd takes an address on %s, and no row of the groups azure, backlog, waiting, on-call and cluster", host)
	}
	return nil
}

// chose says whether --rows names a row, or a group that has it.
func (c *config) chose(r row) bool {
	return slices.ContainsFunc(c.Rows, func(name string) bool {
		return name == r.name || slices.ContainsFunc(groups[name], func(member row) bool { return member.name == r.name })
	})
}

// runs says whether a broker runs a row. busd also runs those that a chosen row is a ratio to.
func (c *config) runs(r row, b broker) bool {
	if _, entered := r.setups[b.name]; !entered || !slices.Contains(c.Brokers, b.name) {
		return false
	}
	if b.name != busd {
		return c.chose(r) && c.Busd == ""
	}
	return c.chose(r) || slices.ContainsFunc(rows, func(other row) bool {
		return c.chose(other) && slices.ContainsFunc(other.lines, func(l line) bool { return l.over == r.name })
	})
}

func main() {
	log.SetFlags(0)
	rowNames := slices.Sorted(maps.Keys(groups))
	var brokerNames []string
	for _, r := range rows {
		rowNames = append(rowNames, r.name)
	}
	for _, b := range brokers {
		brokerNames = append(brokerNames, b.name)
	}
	var c config
	cli := kong.Parse(&c, kong.Name("bench/run"), kong.Description("Measure busd beside NATS JetStream, Redis Streams and RabbitMQ."),
		kong.Vars{"rows": strings.Join(rowNames, ","), "brokers": strings.Join(brokerNames, ","), "backlog": fmt.Sprint(fullBacklog), "sessions": fmt.Sprint(fullSessions)})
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
			for _, b := range brokers {
				if round > r.rounds(c) || !c.runs(r, b) {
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
