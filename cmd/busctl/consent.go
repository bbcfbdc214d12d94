package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

// A confirmFlag is that of a command that cannot be undone.
type confirmFlag struct {
	Yes bool `short:"y" help:"Do not ask first. Without a terminal to ask, this is needed."`
}

// confirm fails unless the flag or someone at a terminal says to go on after a warning.
func (f confirmFlag) confirm(out *output, warning string) error {
	if f.Yes {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("%s That needs --yes where there is no terminal to ask; nothing was changed", warning)
	}
	fmt.Fprintf(out.stderr, "%s Go on? [y/N] ", printable(warning))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer means no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}

// consentFlags are those of a command that destroys or moves data.
type consentFlags struct {
	confirmFlag
	DryRun bool `help:"Show what would be done, and change nothing."`
}

// A preview is what such a command would do.
type preview struct {
	// deed names the target and the count, and follows "would".
	deed string
	// json is the result of a dry run.
	json    any
	nothing bool
	// count, if it is set, is the most that an answer agrees to.
	count uint64
}

// asks reports whether any amount of time can pass between the preview and the deed.
func (f consentFlags) asks() bool { return !f.Yes && !f.DryRun && isTerminal(os.Stdin) }

// consent reports whether to go on. If not, and there is no error, it has printed the result.
func (f consentFlags) consent(out *output, look func() (preview, error)) (bool, error) {
	if f.Yes && !f.DryRun {
		return true, nil
	}
	p, err := look()
	switch {
	case err != nil:
		return false, err
	case f.DryRun:
		return false, out.result(p.json, linef("Would %s.", p.deed))
	case p.nothing:
		return false, out.result(p.json, linef("Nothing to do: it would %s.", p.deed))
	case !f.asks():
		return false, fmt.Errorf("this would %s; give --yes to do it", p.deed)
	}
	// More may qualify by the time of the answer: a lock has ended, or a fragment has returned.
	for lead := "This will "; ; lead = "There are more now. This will " {
		agreed := p.count
		if err = f.confirm(out, lead+p.deed+"."); err == nil && agreed > 0 {
			p, err = look()
		}
		if err != nil || p.count <= agreed {
			return err == nil, err
		}
	}
}
