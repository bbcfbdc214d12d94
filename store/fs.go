package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fencedFS trips the fence at the first call that fails or hangs. That call and
// all later ones never return.
type fencedFS struct {
	vfs.FS
	fence *fence
	stall time.Duration

	mu    sync.Mutex
	calls sync.WaitGroup
	open  map[io.Closer]struct{}
}

func newFencedFS(base vfs.FS, f *fence, stall time.Duration) *fencedFS {
	return &fencedFS{FS: base, fence: f, stall: stall, open: map[io.Closer]struct{}{}}
}

// call runs one operation. The only error that it lets through is the expected one.
func call[T any](d *fencedFS, verb, path string, expected error, op func() (T, error)) (T, error) {
	d.mu.Lock()
	if err := d.fence.err(); err != nil {
		d.mu.Unlock()
		d.fence.strand(err)
	}
	d.calls.Add(1)
	d.mu.Unlock()

	watchdog := time.AfterFunc(d.stall, func() {
		d.fence.trip(fmt.Errorf("%s %s: no answer from the disk in %s", verb, path, d.stall))
	})
	v, err := op()
	watchdog.Stop()
	if err != nil && !errors.Is(err, expected) {
		d.fence.trip(fmt.Errorf("%s %s: %w", verb, path, withoutPath(err)))
	}
	d.calls.Done()

	if err := d.fence.err(); err != nil {
		d.fence.strand(err)
	}
	return v, err
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func (d *fencedFS) do(verb, path string, expected error, op func() error) error {
	_, err := call(d, verb, path, expected, func() (struct{}, error) { return struct{}{}, op() })
	return err
}

// release waits for the calls still in the kernel, which could otherwise land on
// the reopened store, and closes the files. The fence must have tripped.
func (d *fencedFS) release() {
	d.mu.Lock() // a call that passed the fence has now been counted
	open := d.open
	d.mu.Unlock()
	d.calls.Wait()
	for c := range open {
		_ = c.Close() // the store has already failed
	}
}

func (d *fencedFS) track(c io.Closer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c] = struct{}{}
}

func (d *fencedFS) close(path string, c io.Closer) error {
	return d.do("close", path, nil, func() error {
		d.mu.Lock()
		delete(d.open, c)
		d.mu.Unlock()
		return c.Close()
	})
}

func (d *fencedFS) file(verb, path string, expected error, open func() (vfs.File, error)) (vfs.File, error) {
	return call(d, verb, path, expected, func() (vfs.File, error) {
		f, err := open()
		if err != nil {
			return nil, err
		}
		d.track(f)
		return &fencedFile{File: f, fs: d, path: path}, nil
	})
}

func (d *fencedFS) Create(path string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.file("create", path, nil, func() (vfs.File, error) { return d.FS.Create(path, c) })
}

func (d *fencedFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.file("open", path, fs.ErrNotExist, func() (vfs.File, error) { return d.FS.Open(path, opts...) })
}

func (d *fencedFS) OpenReadWrite(path string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.file("open", path, nil, func() (vfs.File, error) { return d.FS.OpenReadWrite(path, c, opts...) })
}

func (d *fencedFS) OpenDir(path string) (vfs.File, error) {
	return d.file("open", path, nil, func() (vfs.File, error) { return d.FS.OpenDir(path) })
}

func (d *fencedFS) ReuseForWrite(old, path string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.file("reuse", old, nil, func() (vfs.File, error) { return d.FS.ReuseForWrite(old, path, c) })
}

func (d *fencedFS) Link(old, path string) error {
	return d.do("link", old, nil, func() error { return d.FS.Link(old, path) })
}

func (d *fencedFS) Rename(old, path string) error {
	return d.do("rename", old, nil, func() error { return d.FS.Rename(old, path) })
}

func (d *fencedFS) Remove(path string) error {
	return d.do("remove", path, fs.ErrNotExist, func() error { return d.FS.Remove(path) })
}

func (d *fencedFS) RemoveAll(path string) error {
	return d.do("remove", path, nil, func() error { return d.FS.RemoveAll(path) })
}

func (d *fencedFS) MkdirAll(path string, perm os.FileMode) error {
	return d.do("create", path, nil, func() error { return d.FS.MkdirAll(path, perm) })
}

func (d *fencedFS) List(path string) ([]string, error) {
	return call(d, "list", path, fs.ErrNotExist, func() ([]string, error) { return d.FS.List(path) })
}

func (d *fencedFS) Stat(path string) (vfs.FileInfo, error) {
	return call(d, "stat", path, fs.ErrNotExist, func() (vfs.FileInfo, error) { return d.FS.Stat(path) })
}

func (d *fencedFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	return call(d, "measure", path, vfs.ErrUnsupported, func() (vfs.DiskUsage, error) { return d.FS.GetDiskUsage(path) })
}

func (d *fencedFS) Lock(path string) (io.Closer, error) {
	return call(d, "lock", path, nil, func() (io.Closer, error) {
		lock, err := d.FS.Lock(path)
		if err != nil {
			return nil, err
		}
		d.track(lock)
		return closerFunc(func() error { return d.close(path, lock) }), nil
	})
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

type fencedFile struct {
	vfs.File
	fs   *fencedFS
	path string
}

func (f *fencedFile) Close() error    { return f.fs.close(f.path, f.File) }
func (f *fencedFile) Sync() error     { return f.fs.do("sync", f.path, nil, f.File.Sync) }
func (f *fencedFile) SyncData() error { return f.fs.do("sync", f.path, nil, f.File.SyncData) }

func (f *fencedFile) SyncTo(length int64) (bool, error) {
	return call(f.fs, "sync", f.path, nil, func() (bool, error) { return f.File.SyncTo(length) })
}

func (f *fencedFile) Stat() (vfs.FileInfo, error) {
	return call(f.fs, "stat", f.path, nil, f.File.Stat)
}

func (f *fencedFile) Read(p []byte) (int, error) {
	return call(f.fs, "read", f.path, io.EOF, func() (int, error) { return f.File.Read(p) })
}

func (f *fencedFile) ReadAt(p []byte, offset int64) (int, error) {
	return call(f.fs, "read", f.path, io.EOF, func() (int, error) { return f.File.ReadAt(p, offset) })
}

func (f *fencedFile) Write(p []byte) (int, error) {
	return call(f.fs, "write", f.path, nil, func() (int, error) { return f.File.Write(p) })
}

func (f *fencedFile) WriteAt(p []byte, offset int64) (int, error) {
	return call(f.fs, "write", f.path, nil, func() (int, error) { return f.File.WriteAt(p, offset) })
}

// Preallocate and Prefetch are advice: they may hang, but their errors are no fault.

func (f *fencedFile) Preallocate(offset, length int64) error {
	err, _ := call(f.fs, "allocate", f.path, nil, func() (error, error) { return f.File.Preallocate(offset, length), nil })
	return err
}

func (f *fencedFile) Prefetch(offset, length int64) error {
	err, _ := call(f.fs, "read", f.path, nil, func() (error, error) { return f.File.Prefetch(offset, length), nil })
	return err
}
