package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// verbatim keeps an argument's bytes. Kong's own mapper replaces those that are not UTF-8.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err == nil {
		target.SetString(token.String())
	}
	return err
}

type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = api.ParseDuration(string(text))
	return err
}

// A size is a number of bytes, written with or without a unit.
type size int

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt {
		return fmt.Errorf("%q is not a size; write one such as 512, 256KiB or 10MiB", text)
	}
	*s = size(bytes)
	return nil
}

// A count is at least 1.
type count int

func (c *count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a whole number of 1 or more", text)
	}
	*c = count(n)
	return nil
}

type subqueueFlag struct {
	DLQ bool `name:"dlq" help:"Use the dead-letter queue."`
}

func (f subqueueFlag) options() []client.ReceiveOption {
	if f.DLQ {
		return []client.ReceiveOption{client.DeadLetters()}
	}
	return nil
}

func (f subqueueFlag) describe(entity string) string {
	if f.DLQ {
		return fmt.Sprintf("the dead-letter queue of %q", entity)
	}
	return strconv.Quote(entity)
}

type confirmFlag struct {
	Yes bool `short:"y" help:"Do not ask first. Only a terminal is asked."`
}

func (f confirmFlag) confirm(out *output, question string) error {
	if f.Yes || !isTerminal(os.Stdin) {
		return nil
	}
	fmt.Fprintf(out.stderr, "%s [y/N] ", printable(question))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer means no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
