// Package version says which release a program was built from.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

const module = "github.com/busd/busd"

// stamped is set by the linker in a release.
var stamped string

// Release is a tag such as v1.2.0, a pseudo-version that names a commit, or "devel".
func Release() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}

// Line describes a program, for people.
func Line(program string) string {
	return fmt.Sprintf("%s %s (%s, %s/%s)", program, Release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
