package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/busd/busd/client"
)

// ANSI sequences. The screen is the alternate one, with no cursor, and long lines are cut off.
const (
	enterScreen, leaveScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home, clearLine          = "\x1b[H", "\x1b[2K"
	clearBelow               = "\x1b[J"
	inverse, alarm, plain    = "\x1b[7m", "\x1b[1;31m", "\x1b[m"
)

// frameTime is how long a frame is waited for before the screen says that it is stale.
const frameTime = 5 * time.Second

// follow redraws until it is told to end. Through an outage it keeps the last frame, under the error.
func (cmd *topCommand) follow(ctx context.Context, c *client.Client, out *output, view topView) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	keys := make(chan byte, 8)
	if state, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil { // or stdin is no terminal, and only a signal ends it
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), state) }()
		go readKeys(keys, stop)
	}
	defer func() { _ = out.write([]byte(leaveScreen)) }() // any error has been met before
	if err := out.write([]byte(enterScreen)); err != nil {
		return err
	}
	for failure := error(nil); ctx.Err() == nil; {
		width, height, _ := term.GetSize(int(os.Stdout.Fd()))
		if err := out.write([]byte(cmd.screen(view, failure, width, height))); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(cmd.Interval.Duration):
		case key := <-keys:
			for order := range orders {
				if order[0] == key {
					cmd.Sort = order
				}
			}
		}
		waiting, cancel := context.WithTimeout(ctx, frameTime)
		next, err := cmd.fetch(waiting, c)
		if failure = err; err == nil {
			view = next
		} else if waiting.Err() != nil {
			failure = errors.New("busd does not answer")
		}
		cancel()
	}
	return nil
}

// readKeys drops the keys that pile up while a frame is awaited, so that q is never stuck behind them.
func readKeys(keys chan<- byte, quit func()) {
	const ctrlC, ctrlD = 3, 4
	defer quit()
	for key := make([]byte, 1); ; {
		if _, err := os.Stdin.Read(key); err != nil || key[0] == 'q' || key[0] == ctrlC || key[0] == ctrlD {
			return
		}
		select {
		case keys <- key[0]:
		default:
		}
	}
}

func (cmd *topCommand) screen(view topView, failure error, width, height int) string {
	if height == 0 { // the terminal has not said
		width, height = 80, 24
	}
	head := linef("%s  by %s   sort: b r a d s n   quit: q", view.At.Local().Format(time.TimeOnly), cmd.Sort)
	if failure != nil {
		head += linef("FAULT: nothing new for %s: %v", formatAge(time.Since(view.At)), failure)
	}
	head += view.header() + "\n"
	titles := strings.Count(head, "\n")
	lines := strings.Split(strings.TrimSuffix(head+view.table(max(height-titles-2, 0), width), "\n"), "\n")
	for i, line := range lines {
		switch {
		case i == titles:
			line = fmt.Sprintf("%s%-*s%s", inverse, width, line, plain)
		case os.Getenv("NO_COLOR") == "" && (strings.HasPrefix(line, "FAULT:") || strings.HasSuffix(line, " DOWN")):
			line = alarm + line + plain
		}
		lines[i] = clearLine + line
	}
	return home + strings.Join(lines[:min(len(lines), height)], "\r\n") + clearBelow
}
