package main

import (
	"fmt"
	"os"
)

// consentFlags are those of a command that destroys or moves data.
type consentFlags struct {
	Yes    bool `short:"y" help:"Do not ask first. Without a terminal to ask, this is needed."`
	DryRun bool `help:"Show what would be done, and change nothing."`
}

// A preview is what such a command would do.
type preview struct {
	// deed names the target and the count, and follows "would".
	deed string
	// json is the result of a dry run.
	json    any
	nothing bool
}

// consent reports whether to go on. If not, and there is no error, it has printed the result.
func (f consentFlags) consent(out *output, look func() (preview, error)) (bool, error) {
	if f.Yes && !f.DryRun {
		return true, nil
	}
	switch p, err := look(); {
	case err != nil:
		return false, err
	case f.DryRun:
		return false, out.result(p.json, linef("Would %s.", p.deed))
	case p.nothing:
		return false, out.result(p.json, linef("Nothing to do: it would %s.", p.deed))
	case !isTerminal(os.Stdin):
		return false, fmt.Errorf("this would %s; give --yes to do it", p.deed)
	default:
		err = confirmFlag{}.confirm(out, "This will "+p.deed+". Go on?")
		return err == nil, err
	}
}
