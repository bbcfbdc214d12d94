package fragment

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/race"
)

// TestScripts runs the delivery rules in testdata, each on a store of its own,
// and checks the invariants after every directive. A directive that prints
// nothing prints "ok". To rewrite the expected output, run with -rewrite.
func TestScripts(t *testing.T) {
	race.Skip(t) // the detector sees the same scripts in the next test
	runScripts(t, func(*script) {})
}

// TestScriptsNoticeNoHandover changes the leader after every directive.
func TestScriptsNoticeNoHandover(t *testing.T) {
	runScripts(t, func(s *script) {
		// A new leader gives out turns in its own order, and starts an owner's timeout again.
		if !strings.HasSuffix(s.t.Name(), "/session_rotation") && !strings.HasSuffix(s.t.Name(), "/owner_lapse") {
			s.handOver()
		}
	})
}

func runScripts(t *testing.T, between func(*script)) {
	t.Parallel()
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{rig: newRig(t), sites: map[string]site{}, tokens: map[string]Token{}, holds: map[string]Token{}, epochs: map[string]uint64{}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			run, known := directives[d.Cmd]
			require.True(t, known, "%s: there is no directive %q", d.Pos, d.Cmd)
			c := &call{script: s, data: d, used: map[string]bool{}}
			run(c)
			for _, arg := range d.CmdArgs {
				require.True(t, c.used[arg.Key], "%s: %s takes no %q", d.Pos, d.Cmd, arg.Key)
			}
			s.checkInvariants()
			between(s)
			return cmp.Or(c.output.String(), "ok")
		})
	})
}

// A script is what lasts from one directive to the next.
type script struct {
	*rig
	sites   map[string]site
	repairs uint64
	// tokens are named t1, t2 and so on as they are granted, and the holds on sessions h1, h2.
	tokens, holds map[string]Token
	// epochs has each member's last.
	epochs map[string]uint64
}

// A call is one directive, with its arguments and output.
type call struct {
	*script
	data   *datadriven.TestData
	used   map[string]bool
	output strings.Builder
}

func (c *call) printf(format string, args ...any) { fmt.Fprintf(&c.output, format+"\n", args...) }

// failed prints an error's code, if there is an error.
func (c *call) failed(err *api.Error) bool {
	if err != nil {
		c.printf("error: %s", err.Code)
	}
	return err != nil
}

// subject is the first argument: an entity's name, for most directives.
func (c *call) subject() string {
	c.used[c.data.CmdArgs[0].Key] = true
	return c.data.CmdArgs[0].Key
}

func (c *call) named(name string) site {
	require.Contains(c.t, c.sites, name, c.data.Pos)
	return c.sites[name]
}

func (c *call) site() site   { return c.named(c.subject()) }
func (c *call) fragment() ID { return c.site().id }

// list is the main one, unless a flag or outbox=<target> names another.
func (c *call) list() List {
	switch {
	case c.flag("dead-letters"):
		return c.site().list(DeadLetters)
	case c.flag("transfer-dead-letters"):
		return c.site().list(TransferDeadLetters)
	case c.flag("outbox"):
		return c.outbox(c.named(c.text("outbox")))
	}
	return c.site().list(Main)
}

func (c *call) outbox(target site) List { return List{c.site().consumer, Outbox, target.Id} }

func (c *call) flag(key string) bool {
	c.used[key] = true
	return c.data.HasArg(key)
}

// values reads key=a or key=(a,b).
func (c *call) values(key string) []string {
	c.used[key] = true
	arg, _ := c.data.Arg(key)
	return arg.Vals
}

func (c *call) text(key string) string { return strings.Join(c.values(key), ",") }

// number reads a count, or a size such as 5MiB.
func (c *call) number(key string, otherwise int) int {
	if !c.flag(key) {
		return otherwise
	}
	n, err := humanize.ParseBytes(c.text(key))
	require.NoError(c.t, err, c.data.Pos)
	return int(n)
}

func (c *call) duration(text string) time.Duration {
	d, err := api.ParseDuration(text)
	require.NoError(c.t, err, c.data.Pos)
	return d
}

// span reads a duration that may be left out. Where there is one for each message, "-" leaves it out.
func (c *call) span(key string, position int) *durationpb.Duration {
	if text := cell(c.values(key), position); text != "" && text != "-" {
		return durationpb.New(c.duration(text))
	}
	return nil
}

// counters reads seq=(...).
func (c *call) counters() (counters []uint64) {
	c.used["seq"] = true
	c.data.ScanArgs(c.t, "seq", &counters)
	return counters
}

// fromNow words a time, as a wait.
func (c *call) fromNow(micros int64) string {
	return time.UnixMicro(micros).Sub(c.clock.Now()).String()
}
