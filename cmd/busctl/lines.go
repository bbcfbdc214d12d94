package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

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
	m, err := decodeMessage(bytes.TrimRight(line, "\r\n"))
	if err != nil {
		err = client.ErrInvalidArgument.Withf("%v", err)
	}
	return inputLine{number, m, err}
}
