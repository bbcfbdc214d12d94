//go:build unix

package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
)

// An operator types what answer gives to each question.
type operator struct {
	keyboard  *os.File
	questions []string
	answer    func() string
}

func (o *operator) Write(text []byte) (int, error) {
	if !strings.HasSuffix(string(text), "[y/N] ") {
		return len(text), nil
	}
	o.questions = append(o.questions, string(text))
	_, err := o.keyboard.WriteString(o.answer() + "\n")
	return len(text), err
}

// runAsked runs a command with a terminal for its input, and returns the questions that it asked.
func runAsked(t *testing.T, b *busdtest.Broker, command string, answer func() string) ([]string, error) {
	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = terminal

	invocation, err := newParser(&commands{}).Parse(strings.Fields(command))
	require.NoError(t, err)
	invocation.BindTo(t.Context(), (*context.Context)(nil))
	o := &operator{keyboard: keyboard, answer: answer}
	err = invocation.Run(b.Client, &output{stdout: o, stderr: o})
	return o.questions, err
}

func TestWhatComesWhileACommandAsksIsLeftAlone(t *testing.T) {
	for _, command := range []string{"queue purge q --dlq", "dlq redrive q"} {
		b := busdtest.Start(t)
		sender := b.Queue("q")
		kill := func(id string) {
			sendAll(t, sender, &client.Message{ID: id})
			mustRunOn(t, b, "receive", "q", "--settle", "dead-letter")
		}
		kill("shown")
		questions, err := runAsked(t, b, command, func() string {
			b.Advance(time.Hour)
			kill("late")
			return "y"
		})
		require.NoError(t, err)
		require.Len(t, questions, 1)
		left := b.Messages("q", client.DeadLetters())
		require.Len(t, left, 1, command)
		assert.Equal(t, "late", left[0].ID)
	}
}

func TestAPurgeThatHasGrownAsksAgain(t *testing.T) {
	b := busdtest.Start(t)
	sendAll(t, b.Queue("q"), &client.Message{ID: "locked"}, &client.Message{ID: "free"})
	locked, err := b.Receiver("q").Fetch(t.Context(), 1, 0)
	require.NoError(t, err)
	answer := "y"
	questions, err := runAsked(t, b, "queue purge q", func() (typed string) {
		if typed, answer = answer, "n"; typed == "y" {
			require.NoError(t, locked[0].Settle(t.Context(), client.Abandon))
		}
		return typed
	})
	require.ErrorContains(t, err, "not confirmed")
	assert.Regexp(t, "remove 1 message .*remove 2 messages", strings.Join(questions, ""))
	assert.Len(t, b.Messages("q"), 2)
}
