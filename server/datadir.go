package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/busd/busd/broker"
	"github.com/busd/busd/store"
)

// A data directory holds:
//
//	LOCK        held by the process that uses it
//	node.json   a manifest
//	SECURED     there once authentication has been on
//	tls/ca.pem  the authority that clients trust, where busd issues its certificate
//	catalog/    the catalog's store
//	stores/N/   each store
const (
	manifestName   = "node.json"
	manifestFormat = 1
)

// The manifest says what stores there must be, so that a lost one is never made anew.
type manifest struct {
	Format int    `json:"format"`
	Node   string `json:"node"`
	Stores int    `json:"stores"`
	// Founding is set until every store has been made. Nothing is stored before that.
	Founding bool `json:"founding,omitempty"`
	// Repairs counts the salvages and discards, each of which starts a new range of sequence numbers.
	Repairs uint64 `json:"repairs,omitempty"`
}

type dataDir struct {
	path string
	lock *flock.Flock
	manifest
}

// lockDataDir takes a directory that exists. Its manifest is zero if it has none.
func lockDataDir(path string) (*dataDir, error) {
	d := &dataDir{path: path, lock: flock.New(filepath.Join(path, "LOCK"))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another busd", path)
	}
	if err := d.read(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *dataDir) close() error { return d.lock.Unlock() }

func (d *dataDir) read() error {
	path := filepath.Join(d.path, manifestName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d.checkUnused()
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &d.manifest); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	if d.Format > manifestFormat {
		return fmt.Errorf("%s has format %d, and this busd reads format %d; run a newer one", path, d.Format, manifestFormat)
	}
	if d.Format < 1 || d.Node == "" || d.Stores < 1 || d.Stores > MaxStores {
		return fmt.Errorf("%s is damaged: it must name its format, the node and from 1 to %d stores", path, MaxStores)
	}
	return nil
}

// checkUnused keeps founding from wiping stores that have lost their manifest, or other files.
func (d *dataDir) checkUnused() error {
	for _, pattern := range []string{"catalog/*", "stores/*/*"} {
		names, _ := fs.Glob(os.DirFS(d.path), pattern) // the patterns are well formed
		for _, name := range names {
			if filepath.Base(name) != "lost+found" {
				return fmt.Errorf("%s has no %s, but holds %s; restore that file, or use an empty directory", d.path, manifestName, name)
			}
		}
	}
	return nil
}

func (d *dataDir) write() error {
	data, err := json.MarshalIndent(d.manifest, "", "  ")
	if err != nil {
		return err
	}
	return store.ReplaceFile(vfs.Default, filepath.Join(d.path, manifestName), append(data, '\n'))
}

func (d *dataDir) options(c Config) broker.Options {
	return broker.Options{
		Dir: d.path, NodeID: d.Node, Stores: d.Stores, StallTimeout: c.StallTimeout, Clock: c.Clock, Logger: c.Logger,
	}
}

// found makes the node, unless that has been done.
func (d *dataDir) found(c Config) error {
	if d.Format != 0 && !d.Founding {
		if c.Stores != 0 && c.Stores != d.Stores {
			c.Logger.Warn("the number of stores was fixed when the node was founded", "stores", d.Stores, "asked", c.Stores)
		}
		return nil
	}
	d.manifest = manifest{Format: manifestFormat, Node: rand.Text(), Stores: cmp.Or(c.Stores, DefaultStores), Founding: true}
	if err := d.write(); err != nil {
		return err
	}
	if err := broker.Found(d.options(c)); err != nil {
		return fmt.Errorf("making the stores: %w", err)
	}
	d.Founding = false
	return d.write()
}
