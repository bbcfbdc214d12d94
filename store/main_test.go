package store

import (
	"flag"
	"runtime"
	"strconv"
	"testing"
)

// Many tests wait for an election or a sweep, so more of them run at once than a small machine has cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run()
}
