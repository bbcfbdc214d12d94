package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (n *node) storeDir(id int) string { return filepath.Join(n.data, "stores", strconv.Itoa(id)) }

// An outage is a queue with a fragment on each store, and what it stands to lose with one of them.
type outage struct {
	*node
	store, fragment int
	// Each message's id is its key.
	stranded, spared []string
}

func newOutage(t *testing.T) *outage {
	o := &outage{node: newNode(t), fragment: 1}
	o.run("queue create q --fragments 4")
	o.store = o.queue("q").Fragments[o.fragment].Store
	for _, sent := range o.fill("q", numbered(200, `{"id":"k%[1]d","key":"k%[1]d"}`)) {
		if sent.Fragment == o.fragment {
			o.stranded = append(o.stranded, sent.ID)
		} else {
			o.spared = append(o.spared, sent.ID)
		}
	}
	return o
}

// requireContained checks that only the store's own fragment has stopped, and drains the others.
func (o *outage) requireContained(state string) {
	t := o.t
	states := slices.Repeat([]string{"serving"}, 4)
	states[o.store] = state
	require.Equal(t, states, o.storeStates())
	for _, f := range o.queue("q").Fragments {
		assert.Equal(t, f.ID != o.fragment, f.Available)
	}
	assert.Regexp(t, fmt.Sprintf(`\n%d +%d +UNAVAILABLE`, o.fragment, o.store), o.run("queue show q"))

	refused := decode[sentJSON](t, start(t, o.busctl("send q a --json --key", o.stranded[0])).exits(1).stdout.String())
	assert.Equal(t, "store_unavailable", refused.Code)
	assert.True(t, refused.Retryable)
	want := slices.Clone(o.spared)
	for _, sent := range o.fill("q", numbered(40, `{"id":"keyless%d"}`)) {
		want = append(want, sent.ID)
	}
	assert.Contains(t, o.fail(0, "peek q"), fmt.Sprint("fragments that are down: ", o.fragment))
	assert.ElementsMatch(t, want, o.drain())
}

func (o *outage) drain() []string { return ids(o.messages("receive q --count 1000 --wait 0s")) }

func (o *outage) repair(words ...string) *process {
	return start(o.t, command(o.t, "busd", append([]string{"store", "--data", o.data}, append(words, strconv.Itoa(o.store))...)...))
}

// requireInService restarts the node, sends to the store, and returns what else the queue had.
func (o *outage) requireInService() []string {
	o.start()
	require.Equal(o.t, slices.Repeat([]string{"serving"}, 4), o.storeStates())
	kept := o.drain()
	assert.Equal(o.t, o.fragment, decode[sentJSON](o.t, o.run("send q a --json --id new --key", o.stranded[0])).Fragment)
	assert.Equal(o.t, []string{"new"}, o.drain())
	return kept
}

func TestDisablingAStore(t *testing.T) {
	o := newOutage(t)
	store := strconv.Itoa(o.store)
	assert.Equal(t, storeJSON{o.store, "disabled"}, decode[storeJSON](t, o.run("store disable --json", store)))
	o.kill()
	o.start()
	o.requireContained("disabled")
	assert.Regexp(t, "\n"+store+" +disabled", o.run("store list"))
	assert.Contains(t, o.fail(0, "queue purge q --yes"), "they keep their messages")
	assert.Contains(t, o.fail(0, "queue create later --fragments 4"), "fragments that are down")

	assert.Contains(t, o.run("store enable", store), "is serving")
	assert.Equal(t, o.stranded, o.drain())
}

func TestAStoreWhoseFilesAreGone(t *testing.T) {
	o := newOutage(t)
	o.stop()
	require.NoError(t, os.RemoveAll(o.storeDir(o.store)))
	o.start()
	o.requireContained("damaged")
	assert.Contains(t, o.fail(1, "store enable", strconv.Itoa(o.store)), "damaged")
	assert.Contains(t, o.repair("discard", "--yes").exits(1).stderr.String(), "in use")

	o.stop()
	assert.Contains(t, o.repair("discard").exits(1).stderr.String(), "nothing was discarded")
	assert.Regexp(t, fmt.Sprintf(`\nq +%d +all`, o.fragment), o.repair("discard", "--yes").exits(0).stdout.String())
	assert.Empty(t, o.requireInService())
}

func TestAStoreWhoseLogIsCut(t *testing.T) {
	o := newOutage(t)
	logs, err := filepath.Glob(filepath.Join(o.storeDir(o.store), "*.log"))
	require.NoError(t, err)
	require.NotEmpty(t, logs)
	before, err := os.Stat(slices.Max(logs))
	require.NoError(t, err)
	o.run("send q cut-off --key", o.stranded[0])
	o.kill()
	require.NoError(t, os.Truncate(slices.Max(logs), before.Size()+10))

	o.start()
	o.requireContained("damaged")
	o.stop()
	assert.Regexp(t, fmt.Sprintf(`\nq +%d +%d `, o.fragment, len(o.stranded)), o.repair("salvage").exits(0).stdout.String())
	assert.Equal(t, o.stranded, o.requireInService())
}

func TestAStoreWithATableMissing(t *testing.T) {
	o := newOutage(t)
	o.stop()
	o.start() // opening moves the log into a table
	o.stop()
	tables, err := filepath.Glob(filepath.Join(o.storeDir(o.store), "*.sst"))
	require.NoError(t, err)
	require.NotEmpty(t, tables)
	require.NoError(t, os.Remove(slices.Max(tables)))

	o.start()
	o.requireContained("damaged")
	o.stop()
	assert.Contains(t, o.repair("salvage").exits(0).stdout.String(), "LOST")
	assert.Subset(t, o.stranded, o.requireInService())
}
