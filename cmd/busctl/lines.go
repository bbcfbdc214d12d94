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
		text := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10)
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
				yield(inputLine{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			if size > limit || len(bytes.TrimSpace(line)) > 0 {
				if !yield(decodeLine(number, line, size, limit), nil) {
					return
				}
			}
			if err != nil {
				return
			}
			line, number, size = line[:0], number+1, 0
		}
	}
}

func decodeLine(number int, line []byte, size, limit int) inputLine {
	if size > limit {
		return inputLine{number, &client.Message{}, client.ErrTooLarge.Withf("the line is %s", api.OverLimit(size, limit))}
	}
	line = bytes.TrimRight(line, "\r\n")
	m, err := decodeMessage(line)
	if err != nil && bytes.Contains(line, []byte("}\r{")) {
		err = errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	if err != nil {
		err = client.ErrInvalidArgument.Withf("%v", err)
	}
	return inputLine{number, m, err}
}
