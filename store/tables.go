package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Damage inside a table or pack shows only when that part is read. A store checks
// them when it opens, as far as it can without a wait that grows with the
// backlog, and the rest as it reads them.
const fileCheckBytes = 32 << 20

// suspectName is a file that names a table or pack found damaged. The store stays shut
// until that is whole again.
const suspectName = "SUSPECT"

func (d *disk) foundCorruption(info pebble.DataCorruptionInfo) {
	d.strand(d.suspect(d.fs.PathBase(info.Path), info.Details))
}

func (d *disk) suspect(table string, cause error) error {
	_ = writeFile(d.fs, d.witness.path(suspectName), []byte(table)) // the fence stops any error
	return damaged("%s: %w", d.witness.path(table), cause)
}

// checkSuspectTable comes before Pebble opens, which would strand it at a bad table. A
// note that was torn names none, and the damage will be found again.
func (d *disk) checkSuspectTable(name string) error {
	if isTable(name) {
		if err := checkTable(d.fs, d.witness.path(name)); err != nil {
			return damaged("%s: %w", d.witness.path(name), err)
		}
	}
	return nil
}

func (d *disk) checkOpened(suspect string) error {
	if err := d.packs.open(); err != nil {
		return err
	}
	if k := d.packs.byNumber[packOfName(suspect)]; k != nil {
		if err := d.packs.check(k); err != nil {
			return damaged("%s: %w", d.witness.path(suspect), err)
		}
	}
	if suspect != "" {
		if err := d.fs.Remove(d.witness.path(suspectName)); err != nil {
			return err
		}
	}
	oldest, all := d.packs.oldest(fileCheckBytes)
	if !all { // then the check is only a sample, and not worth waiting for
		oldest, d.unchecked = nil, oldest
	}
	return d.checkFiles(oldest, fileCheckBytes)
}

func (d *disk) checkFiles(packs []*pack, tableBytes uint64) error {
	if err := d.checkPacks(packs); err != nil {
		return err
	}
	return d.checkTables(tableBytes)
}

func (d *disk) checkPacks(packs []*pack) error {
	for _, k := range packs {
		if err := d.packs.check(k); err != nil {
			return d.suspect(packName(k.number), err)
		}
	}
	return nil
}

func (d *disk) checkTables(limit uint64) error {
	levels, err := d.db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return cmp.Compare(a.Size, b.Size) })
	var checked uint64
	for _, table := range tables {
		if checked += table.Size; checked > limit {
			break
		}
		name := tableName(table)
		// Open saw every table, so one that is gone has been compacted since.
		if err := checkTable(d.fs, d.witness.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return d.suspect(name, err)
		}
	}
	return nil
}

func tableName(table pebble.SSTableInfo) string { return table.BackingSSTNum.String() + ".sst" }

// peekTables lists the tables that the MANIFEST names, by level, and refuses a newer log. It writes nothing.
func (d *disk) peekTables() ([][]pebble.SSTableInfo, error) {
	o := pebbleOptions()
	o.ReadOnly = true
	db, err := d.start(o)
	if err != nil {
		return nil, err
	}
	levels, err := db.SSTables()
	return levels, errors.Join(err, d.checkUnapplied(db), db.Close())
}

// removeStrayTables deletes what an unfinished compaction left. Pebble would, but
// only after it has opened, for which it needs room.
func (d *disk) removeStrayTables() error {
	levels, err := d.peekTables()
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, table := range slices.Concat(levels...) {
		named[tableName(table)] = true
	}
	// Or a power loss could bring back a MANIFEST that names them.
	if err := d.witness.syncManifests(); err != nil {
		return err
	}
	names, err := d.fs.List(d.opts.Dir)
	for _, name := range names {
		if isTable(name) && !named[name] {
			err = errors.Join(err, d.witness.Remove(d.witness.path(name)))
		}
	}
	return err
}

func checkTable(fs vfs.FS, path string) error {
	table, err := openTable(fs, path)
	if err != nil {
		return err
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}

func openTable(fs vfs.FS, path string) (*sstable.Reader, error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	o := pebbleOptions()
	o.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, o.MakeReaderOptions())
	if err != nil {
		return nil, errors.Join(err, readable.Close())
	}
	return table, nil
}
