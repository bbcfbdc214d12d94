package main

import (
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"time"

	"github.com/alecthomas/kong"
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

//nolint:unparam // the signature is that of encoding.TextMarshaler
func (d duration) MarshalText() ([]byte, error) { return []byte(api.FormatDuration(d.Duration)), nil }

func (d *duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = api.ParseDuration(string(text))
	return err
}

// A size is a number of bytes, written with or without a unit.
type size int

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := api.ParseSize(string(text))
	if err != nil {
		return err
	}
	if bytes > math.MaxInt {
		return fmt.Errorf("%q is too large a size", text)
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

// A sequence is a message's number. Unlike Kong's own numbers, it is always decimal.
type sequence uint64

func (s *sequence) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("%q is not a sequence number", text)
	}
	*s = sequence(n)
	return nil
}

func numbersOf(sequences []sequence) []uint64 {
	numbers := make([]uint64, len(sequences))
	for i, s := range sequences {
		numbers[i] = uint64(s)
	}
	return numbers
}

type subqueueFlags struct {
	DLQ         bool `name:"dlq" xor:"subqueue" help:"Use the dead-letter queue."`
	TransferDLQ bool `name:"transfer-dlq" xor:"subqueue" help:"Use the transfer dead-letter queue, which has the messages that could not be forwarded or sent on."`
}

func (f subqueueFlags) dead() bool { return f.DLQ || f.TransferDLQ }

func (f subqueueFlags) options() []client.ReceiveOption {
	switch {
	case f.DLQ:
		return []client.ReceiveOption{client.DeadLetters()}
	case f.TransferDLQ:
		return []client.ReceiveOption{client.TransferDeadLetters()}
	default:
		return nil
	}
}

func (f subqueueFlags) describe(entity string) string {
	switch {
	case f.DLQ:
		return fmt.Sprintf("the dead-letter queue of %q", entity)
	case f.TransferDLQ:
		return fmt.Sprintf("the transfer dead-letter queue of %q", entity)
	default:
		return strconv.Quote(entity)
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
