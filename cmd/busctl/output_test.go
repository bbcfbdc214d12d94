package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextCannotSteerATerminal(t *testing.T) {
	const text = "a\x1b[2J\u009b\x7f\u202e\t\né🍵"
	assert.Equal(t, `a\x1b[2J\u009b\x7f\u202e\t\né🍵\xff`, printable(text+"\xff"))
	line, err := jsonLine(text)
	require.NoError(t, err)
	assert.Equal(t, `"a\u001b[2J\u009b\u007f\u202e\t\né🍵"`+"\n", string(line))
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, command := range kong.Must(&commands{}).Model.Leaves(false) {
		name, _, _ := strings.Cut(strings.ReplaceAll(command.Summary(), "[<", "<"), " <")
		name, _, _ = strings.Cut(name, " --")
		assert.Contains(t, command.Detail, "\tbusctl "+strings.TrimSuffix(name, " [flags]"))
	}
}
