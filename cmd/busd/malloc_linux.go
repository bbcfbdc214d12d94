//go:build cgo

package main

// With cgo, Pebble takes its caches from malloc. glibc would give each thread an
// arena of its own, and memory freed in one is no use to the others. It would also
// come to put memtables among the cached blocks, where they leave holes that it cannot give back.

/*
#include <malloc.h>

// Before main, since the Go runtime starts threads at once.
__attribute__((constructor)) static void keep_malloc_compact(void) {
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
#endif
}
*/
import "C"
