// Package release checks what the script build, beside it, makes. It is a module of its
// own, so that the packager is no dependency of busd's.
package release
