//go:build cgo

package main

// With cgo, Pebble takes its caches from malloc. glibc would give each thread an
// arena of its own, and memory freed in one is no use to the others.

/*
#include <malloc.h>

// Before main, since the Go runtime starts threads at once.
__attribute__((constructor)) static void use_one_arena(void) {
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1);
#endif
}
*/
import "C"
