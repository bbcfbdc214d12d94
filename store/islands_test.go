package store

import (
	"bytes"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// In these tests a key's first byte is its group. The idle group lies between two busy ones.
const busyBelow, idleGroup, busyAbove = 'a', 'm', 'z'

func groupKey(group byte, n uint64) []byte { return stateKey(append([]byte{group}, itemKey(n)...)) }

// writeGroups gives each group so many records of 1 KiB in one flush, and compacts each into the last level.
func writeGroups(d *disk, records uint64, groups ...byte) {
	for _, group := range groups {
		for n := range records {
			d.check(d.db.Set(groupKey(group, n), body(n, 1<<10), pebble.NoSync))
		}
	}
	d.check(d.db.Flush())
	for _, group := range groups {
		d.check(d.db.Compact(d.ctx, groupKey(group, 0), groupKey(group, records), false))
	}
}

// idleTables names the tables that reach into the idle group.
func idleTables(d *disk) (names []string) {
	levels, err := d.db.SSTables()
	d.check(err)
	for _, table := range slices.Concat(levels...) {
		if bytes.Compare(table.Smallest.UserKey, groupKey(idleGroup+1, 0)) < 0 && bytes.Compare(table.Largest.UserKey, groupKey(idleGroup, 0)) >= 0 {
			names = append(names, table.FileNum.String())
		}
	}
	return names
}

func TestBusyKeysDoNotRewriteALargeIdleGroup(t *testing.T) {
	const large, small = 2 * islandBytes >> 10, islandBytes >> 11
	for name, c := range map[string]struct {
		groupBytes        int
		records           uint64
		reopen, rewritten bool
	}{
		"found at a tick":     {groupBytes: 1, records: large},
		"found at opening":    {groupBytes: 1, records: large, reopen: true},
		"too small to matter": {groupBytes: 1, records: small, rewritten: true},
		"without groups":      {records: large, rewritten: true},
	} {
		t.Run(name, func(t *testing.T) {
			opts := testOptions(vfs.NewMem())
			opts.GroupBytes, opts.MemTableBytes = c.groupBytes, 4<<20
			d := newDisk(opts)
			require.NoError(t, d.guard(func() {
				d.check(d.create())
				writeGroups(d, c.records, idleGroup)
			}))
			if c.reopen {
				require.NoError(t, d.close())
				d.abandon(ErrClosed)
				d = newDisk(opts)
				require.NoError(t, d.guard(func() { d.check(d.open()) }))
			} else {
				require.NoError(t, d.guard(d.reclaimer(new(atomic.Uint64))))
			}

			var before, after []string
			require.NoError(t, d.guard(func() {
				before = idleTables(d)
				writeGroups(d, 1, busyBelow, busyAbove)
				after = idleTables(d)
				d.check(d.close())
			}))
			require.NotEmpty(t, before)
			require.Equal(t, c.rewritten, !slices.Equal(before, after), "tables %v became %v", before, after)
		})
	}
}

func TestRisingKeysDoNotRewriteThoseBelow(t *testing.T) {
	const records = 2 * islandBytes >> 10
	opts := testOptions(vfs.NewMem())
	opts.GroupBytes, opts.MemTableBytes = 1, 4<<20
	d := newDisk(opts)
	// Each flush has the next key, and one above them all that is always busy.
	flush := func(n uint64) {
		d.check(d.db.Set(groupKey(idleGroup, n), nil, pebble.NoSync))
		d.check(d.db.Set(groupKey(idleGroup, math.MaxUint32), nil, pebble.NoSync))
		d.check(d.db.Flush())
	}
	var tables [][]string
	require.NoError(t, d.guard(func() {
		d.check(d.create())
		flush(0)
		writeGroups(d, records, idleGroup)
		for n := range uint64(2) {
			flush(records + n)
			d.reclaimer(new(atomic.Uint64))()
			d.check(d.db.Compact(d.ctx, groupKey(idleGroup, records), groupKey(idleGroup+1, 0), false))
			tables = append(tables, idleTables(d))
		}
		d.check(d.close())
	}))
	require.Len(t, tables[0], 2)
	require.Equal(t, tables[0][0], tables[1][0])
	require.NotEqual(t, tables[0][1], tables[1][1])
}
