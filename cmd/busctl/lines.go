package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// maxLineBytes has room for the largest body in base64, and for the other fields.
const maxLineBytes = api.MaxMessageBytes * 7 / 5

// An inputLine is a message, or the reason why it is not one.
type inputLine struct {
	number  int
	message *client.Message
	fault   error
}

// openInput takes - for standard input.
func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

// eachMessage reads a file of JSON Lines, and stops at the first line that is bad or that use fails on.
func eachMessage(path string, use func(line int, m *client.Message) error) error {
	file, err := openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for line, err := range readMessages(file, maxLineBytes) {
		if err != nil {
			return err
		}
		if err = line.fault; err == nil {
			err = use(line.number, line.message)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line.number, err)
		}
	}
	return nil
}

// readMessages yields each line of JSON Lines that is not blank. An error is the reader's, and the last.
func readMessages(r io.Reader, limit int) iter.Seq2[inputLine, error] {
	return func(yield func(inputLine, error) bool) {
		for line, err := range readLines(r, limit) {
			if err != nil {
				yield(inputLine{}, err)
			} else if !yield(line.decode(), nil) {
				return
			}
		}
	}
}

func (l textLine) decode() inputLine {
	if l.fault != nil {
		return inputLine{l.number, &client.Message{}, l.fault}
	}
	m, err := decodeMessage(l.text)
	if err != nil {
		err = client.ErrInvalidArgument.Withf("%v", err)
	}
	return inputLine{l.number, m, err}
}

// A textLine has a text, which lasts until the next is read, or else is too long.
type textLine struct {
	number int
	text   []byte
	fault  error
}

// readLines yields each line that is not blank, however the file was saved. An error is the reader's, and the last.
func readLines(r io.Reader, limit int) iter.Seq2[textLine, error] {
	return func(yield func(textLine, error) bool) {
		const buffered = 64 << 10 // the decoder reads far less at a time
		text := bufio.NewReaderSize(transform.NewReader(bufio.NewReaderSize(r, buffered), unicode.BOMOverride(transform.Nop)), buffered)
		var line []byte
		for number, size := 1, 0; ; {
			part, err := text.ReadSlice('\n')
			if size += len(part); size <= limit {
				line = append(line, part...)
			}
			switch {
			case errors.Is(err, bufio.ErrBufferFull):
				continue
			case err != nil && !errors.Is(err, io.EOF):
				yield(textLine{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			// Files that were joined together have a byte-order mark each.
			next := textLine{number: number, text: bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), []byte("\ufeff"))}
			if size > limit {
				next.fault = client.ErrTooLarge.Withf("the line is %s", api.OverLimit(size, limit))
			}
			blank := size <= limit && len(bytes.TrimSpace(next.text)) == 0
			if !blank && !yield(next, nil) || err != nil {
				return
			}
			line, number, size = line[:0], number+1, 0
		}
	}
}
