package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// writeWhole makes a file that only its owner can read. It gets its name once all of
// it is on disk, and takes the place of another only with replace.
func writeWhole(path string, replace bool, write func(io.Writer) error) error {
	switch info, err := os.Lstat(path); {
	case path == "":
		return errors.New("the file's name is empty")
	case err != nil:
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a directory, link or device; name a plain file", path)
	case !replace:
		return fileExists(path)
	}
	dir := filepath.Dir(path)
	partial, err := os.CreateTemp(dir, filepath.Base(path)+".partial-*")
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w", dir, e.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err = write(partial); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil && !replace {
		err = claimName(path)
	}
	if err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return err
	}
	return syncDir(dir)
}

func fileExists(path string) error {
	return fmt.Errorf("%s exists; choose another name, or replace it with --force", path)
}

// claimName fails if a file has appeared meanwhile. A hard link would need no empty file, but not every disk has them.
func claimName(path string) error {
	empty, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fileExists(path)
	}
	if err != nil {
		return err
	}
	return empty.Close()
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // it has no such call
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
