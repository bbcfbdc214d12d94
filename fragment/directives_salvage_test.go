package fragment

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// salvage <entity> lose=(...) [down=] damages an entity's records and salvages the store,
// which opens after a time. It prints what is reported of the entity's fragment.
func salvageStore(c *call) {
	c.stop()
	harmed, losses := c.site(), c.values("lose")
	s, err := store.Open(c.opts, func(tx *store.Tx) (none struct{}) {
		if len(tx.Command) > 1 {
			harm(tx, harmed, string(tx.Command))
		}
		return none
	})
	require.NoError(c.t, err)
	for _, loss := range append(slices.Clone(losses), ".") { // the last lets the log be trimmed
		_, err = s.Propose(&store.Proposal{Command: []byte(loss)})
		require.NoError(c.t, err)
	}
	require.NoError(c.t, s.Close())
	require.NoError(c.t, c.opts.FS.Remove(c.opts.FS.PathJoin(c.opts.Dir, "WITNESS")))

	wreck, err := store.Inspect(c.opts, NewMachine)
	require.NoError(c.t, err)
	c.repairs++
	_, err = wreck.Salvage(Mending(c.repairs, func(id ID, mended Mended) {
		if id == harmed.id {
			c.printf("kept=%d lost=%d", mended.Kept, mended.Lost)
		}
	}))
	require.NoError(c.t, err)

	var placements []Placement
	for s := range maps.Values(c.sites) {
		placements = append(placements, Placement{Entity: s.Entity, Index: s.id.Index})
	}
	c.clock.Advance(c.span("down", 0).AsDuration())
	c.open(placements...)
	c.advance(0)
}

// harm removes one kind of an entity's records, or the first blob that its runs or states refer to.
func harm(tx *store.Tx, s site, loss string) {
	prefix := func(space byte, consumer uint64, kind byte, rest ...byte) [2][]byte {
		from := s.id.key(space, consumer, kind, rest...)
		return [2][]byte{from, append(slices.Clone(from), 0xff)}
	}
	span, known := map[string][2][]byte{
		"definition":    prefix(directorySpace, s.consumer, definitionKind),
		"header":        prefix(directorySpace, 0, headerKind),
		"tallies":       prefix(directorySpace, s.consumer, tallyKind),
		"runs":          prefix(dataSpace, s.consumer, runKind),
		"first-body":    prefix(dataSpace, s.consumer, runKind),
		"session-index": prefix(dataSpace, s.consumer, sessionKind, 'm'),
		"first-state":   prefix(dataSpace, s.consumer, sessionKind, 's'),
		"timers":        prefix(dataSpace, 0, timerKind),
		"sharing":       prefix(dataSpace, lastConsumer, sharingKind),
	}[loss]
	if !known {
		tx.Failf("there is no loss %q", loss)
	}
	for key, value := range tx.Scan(span[0], span[1]) {
		switch a := (&applier{Tx: tx}); loss {
		case "first-body":
			var run pb.Run
			tx.Decode(value, &run)
			a.free(run.Blobs)
			return
		case "first-state":
			a.freeState(s.id.sessions(s.consumer).StateAt(tx.Reader, key, value))
			return
		}
		tx.Delete(key)
	}
}
