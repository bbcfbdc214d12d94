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

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
)

// TestScripts runs the delivery rules in testdata, each on a store of its own,
// and checks the invariants after every directive. A directive that prints
// nothing prints "ok". To rewrite the expected output, run with -rewrite.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{rig: newRig(t), queues: map[string]*catalogpb.Entity{}, tokens: map[string]Token{}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			run, known := directives[d.Cmd]
			require.True(t, known, "%s: there is no directive %q", d.Pos, d.Cmd)
			c := &call{script: s, data: d, used: map[string]bool{}}
			run(c)
			for _, arg := range d.CmdArgs {
				require.True(t, c.used[arg.Key], "%s: %s takes no %q", d.Pos, d.Cmd, arg.Key)
			}
			s.checkInvariants()
			return cmp.Or(c.output.String(), "ok")
		})
	})
}

// A script is what lasts from one directive to the next.
type script struct {
	*rig
	queues map[string]*catalogpb.Entity
	// tokens are named t1, t2 and so on as they are granted.
	tokens map[string]Token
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

// subject is the first argument: a queue's name, for most directives.
func (c *call) subject() string {
	c.used[c.data.CmdArgs[0].Key] = true
	return c.data.CmdArgs[0].Key
}

func (c *call) entity() *catalogpb.Entity {
	require.Contains(c.t, c.queues, c.subject(), c.data.Pos)
	return c.queues[c.subject()]
}

func (c *call) fragment() ID { return ID{Entity: c.entity().Id} }

// list is the dead-letter queue if the flag dead-letters is given.
func (c *call) list() List {
	if c.flag("dead-letters") {
		return DeadLetters
	}
	return Main
}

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
