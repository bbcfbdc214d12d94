package store

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// bypassCache has a file's writes, which must be of whole pages, go straight to the disk if
// its file system says that they can. Some that do not say so take the flag, and then fail each write.
// It reports whether they do.
func bypassCache(f vfs.File) bool {
	var info unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &info) != nil ||
		info.Dio_offset_align == 0 || int(max(info.Dio_offset_align, info.Dio_mem_align)) > pageBytes {
		return false
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)
	return err == nil
}
