package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
)

// All printing goes through an output. Results go to stdout, as JSON or for
// people, and remarks to stderr. Nothing printed can steer a terminal.
type output struct {
	stdout, stderr io.Writer
	json           bool
}

// result prints value with --json, and else the text. That should come from [linef] or
// a [table], since here a line end in a user's text can no longer be told from our own.
func (o *output) result(value any, text string) error {
	if !o.json {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = printable(line)
		}
		return o.write([]byte(strings.Join(lines, "\n")))
	}
	line, err := jsonLine(value)
	if err != nil {
		return err
	}
	return o.write(line)
}

func (o *output) write(text []byte) error {
	_, err := o.stdout.Write(text)
	return err
}

func (o *output) notef(format string, args ...any) {
	fmt.Fprint(o.stderr, linef("busctl: "+format, args...))
}

// noteDown names the fragments that a command could not reach, if there are any.
func (o *output) noteDown(fragments []uint32, consequence string) {
	if len(fragments) > 0 {
		o.notef("fragments that are down: %s; %s", strings.Trim(fmt.Sprint(fragments), "[]"), consequence)
	}
}

func linef(format string, args ...any) string { return printable(fmt.Sprintf(format, args...)) + "\n" }

func plural[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// A table is lines of cells in aligned columns.
type table [][]string

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = printable(fmt.Sprint(cell))
	}
	*t = append(*t, row)
}

func (t table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range t {
		fmt.Fprintln(w, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = w.Flush() // a strings.Builder cannot fail
	return text.String()
}

// steers reports whether a terminal would act on a character instead of showing it.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable spells out the characters that steer a terminal, and bytes that are not UTF-8.
func printable(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, n := utf8.DecodeRuneInString(text)
		if steers(r) || r == utf8.RuneError && n == 1 {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:n]), `"`))
		} else {
			safe.WriteString(text[:n])
		}
		text = text[n:]
	}
	return safe.String()
}

func jsonLine(value any) ([]byte, error) {
	var line bytes.Buffer
	err := addJSONLine(&line, value)
	return line.Bytes(), err
}

// addJSONLine encodes a value, and escapes the steering characters that JSON allows raw.
func addJSONLine(text *bytes.Buffer, value any) error {
	start := text.Len()
	if err := json.MarshalWrite(text, value, json.Deterministic(true)); err != nil {
		text.Truncate(start)
		return err
	}
	if i := indexRawSteering(text.Bytes()[start:]); i >= 0 {
		rest := string(text.Bytes()[start+i:])
		text.Truncate(start + i)
		for _, r := range rest {
			if steers(r) {
				fmt.Fprintf(text, `\u%04x`, r)
			} else {
				text.WriteRune(r)
			}
		}
	}
	return text.WriteByte('\n')
}

// indexRawSteering passes over ASCII a word at a time, since JSON has escaped all its controls but DEL.
func indexRawSteering(text []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	start := 0
	for ; len(text)-start >= 8; start += 8 {
		if word := binary.LittleEndian.Uint64(text[start:]); (word|(word+ones))&highBits != 0 {
			break
		}
	}
	if i := bytes.IndexFunc(text[start:], steers); i >= 0 {
		return start + i
	}
	return -1
}

// A noteHandler prints each of the SDK's warnings as a plain line.
type noteHandler struct{ out *output }

func (noteHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (h noteHandler) WithAttrs([]slog.Attr) slog.Handler             { return h }
func (h noteHandler) WithGroup(string) slog.Handler                  { return h }

func (h noteHandler) Handle(_ context.Context, record slog.Record) error {
	parts := []string{record.Message}
	for attr := range record.Attrs {
		parts = append(parts, attr.Value.String())
	}
	h.out.notef("%s", strings.Join(parts, ": "))
	return nil
}
