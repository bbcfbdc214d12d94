package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/busd/busd/secretfile"
	"github.com/busd/busd/store"
)

// A secretDir is a directory of files that only their owner can read.
type secretDir string

// withSecretDir makes the directory if need be, and has it to itself during use.
func withSecretDir(path string, use func(secretDir) error) error {
	dir := secretDir(filepath.Clean(path))
	if err := store.MakeDir(vfs.Default, string(dir)); err != nil {
		return err
	}
	lock := flock.New(dir.path(".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(use(dir), lock.Unlock())
}

func (d secretDir) path(name string) string { return filepath.Join(string(d), name) }

// ensure returns a file's secret, and first makes a random one if there is no such file.
func (d secretDir) ensure(name string) (string, error) {
	if _, err := os.Lstat(d.path(name)); errors.Is(err, fs.ErrNotExist) {
		secret := rand.Text()
		return secret, d.write(name, []byte(secret+"\n"))
	}
	secret, err := secretfile.Read(d.path(name))
	if err != nil {
		return "", fmt.Errorf("keeping %s: %w", name, err)
	}
	return secret, nil
}

func (d secretDir) write(name string, text []byte) error {
	return store.ReplaceFile(privateFS{vfs.Default}, d.path(name), text)
}

// A privateFS makes files that no other user can open, even for a moment.
type privateFS struct{ vfs.FS }

func (p privateFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return nil, err
	}
	return p.OpenReadWrite(path, category)
}
