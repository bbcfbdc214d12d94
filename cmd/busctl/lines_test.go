package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func readAll(r io.Reader, limit int) (got []string) {
	for line, err := range readMessages(r, limit) {
		switch {
		case err != nil:
			got = append(got, err.Error())
		case line.fault != nil:
			got = append(got, fmt.Sprintf("%d: %v", line.number, line.fault))
		default:
			got = append(got, fmt.Sprintf("%d: %s", line.number, line.message.Body))
		}
	}
	return got
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for name, e := range map[string]encoding.Encoding{
		"plain": encoding.Nop, "UTF-8 BOM": unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		file, err := e.NewEncoder().String("{\"body\":\"thé\"}\r\n\r\n \t\n{\"body\":\"🍵\"}")
		require.NoError(t, err)
		assert.Equal(t, []string{"1: thé", "4: 🍵"}, readAll(iotest.OneByteReader(strings.NewReader(file)), maxLineBytes), name)
	}
}

func TestBadTextIsNotRepaired(t *testing.T) {
	for _, bom := range []string{"", "\ufeff"} {
		assert.Equal(t, []string{"1: not valid JSON at byte 12: invalid UTF-8"}, readAll(strings.NewReader(bom+"{\"body\":\"th\xe9\"}"), 100))
	}
}

func TestALongLineIsSkipped(t *testing.T) {
	file := `{"body":"` + strings.Repeat("x", 200<<10) + "\"}\n" + `{"body":"next"}`
	assert.Equal(t, []string{"1: the line is 200 KiB, limit is 100 KiB", "2: next"}, readAll(strings.NewReader(file), 100<<10))
}

func TestAReadErrorEndsTheFile(t *testing.T) {
	file := io.MultiReader(strings.NewReader("{\"body\":\"a\"}\n{}"), iotest.ErrReader(io.ErrClosedPipe))
	assert.Equal(t, []string{"1: a", "line 2: " + io.ErrClosedPipe.Error()}, readAll(file, 100))
}

func TestLinesThatEndInCRAreRefusedByName(t *testing.T) {
	assert.Contains(t, readAll(strings.NewReader("{\"body\":\"a\"}\r{\"body\":\"b\"}\r"), 100)[0], "end in CR alone")
}
