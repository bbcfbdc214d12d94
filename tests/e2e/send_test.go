package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMessagesRoundTrip(t *testing.T) {
	n := newNode(t)
	n.run("queue create from --fragments 4")
	n.run("queue create to --fragments 4")
	sent := decode[sentJSON](t, n.run("send from --json --id a --session s --subject new --prop qty=7 --prop zip:string=1,2 --prop n:int32=7", "\xff\x1b[2J"))
	assert.Equal(t, sent.Fragment, decode[sentJSON](t, n.run("send from --json --id b --key s", "")).Fragment)
	assert.Contains(t, n.run("peek from"), `\xff\x1b[2J`)

	original := n.run("receive from --count 2 --json")
	assert.Contains(t, original, `{"id":"a","session":"s","subject":"new","properties":{"n":{"type":"int32","value":"7"},"qty":7,"zip":"1,2"},`+
		`"body_base64":"/xtbMko=","sequence":"`+sent.Sequence+`"`)
	assert.Contains(t, original, `{"id":"b","key":"s","body":"",`)
	path := filepath.Join(t.TempDir(), "messages.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(original), 0o600))
	assert.Equal(t, "Sent 2 messages.\n", n.run("send to --file", path))

	brokerSet := regexp.MustCompile(`"sequence".*`)
	assert.Equal(t, brokerSet.ReplaceAllString(original, ""), brokerSet.ReplaceAllString(n.run("peek to --json"), ""))
}

func TestSendGoesOnPastBadLines(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --max-message-size 1KiB")
	p := n.feed(strings.Join([]string{
		`{"id":"a"}`, `{"id":`, ``, `{"id":"b","body":"` + strings.Repeat("x", 2048) + `"}`, `{"id":"c","\u001b":1}`, `{"id":"d"}`,
	}, "\r\n"), "send q --file - --json").exits(1)

	results := decodeLines[sentJSON](t, p.stdout.String())
	require.Len(t, results, 5)
	for i, want := range []struct{ id, error string }{
		{"a", `^$`}, {"", `^line 2: not valid JSON`}, {"b", `^line 4: .*2.0 KiB, limit is 1.0 KiB`}, {"c", `^line 5: unknown key`}, {"d", `^$`},
	} {
		assert.Equal(t, want.id, results[i].ID)
		assert.Regexp(t, want.error, results[i].Error)
	}
	assert.Regexp(t, `(?s)line 2: .*line 4: .*line 5: .*3 of 5 messages failed`, p.stderr.String())
	assert.NotContains(t, p.stdout.String()+p.stderr.String(), "\x1b")
	assert.Equal(t, []string{"a", "d"}, ids(n.messages("peek q")))
}

// startPiped starts a command, and returns a function that writes to its input.
func startPiped(t *testing.T, cmd *exec.Cmd) (_ *process, write func(string)) {
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	return start(t, cmd), func(text string) { _, _ = io.WriteString(input, text) } // its exit code tells more
}

func TestSendTakesLinesAsTheyCome(t *testing.T) {
	n := newNode(t)
	n.run("queue create q")
	p, write := startPiped(t, n.busctl("send q --file - --json"))
	for _, id := range []string{`"first"`, `"second"`} {
		write(`{"id":` + id + "}\n")
		p.stdout.await(t, id)
	}
	assert.Contains(t, p.signal(syscall.SIGINT).exits(1).stderr.String(), "2 sent, 0 failed, and nothing sent after line 2: interrupted")
}

func TestSendGivesUpOnAFileThatCannotBeSent(t *testing.T) {
	n := newNode(t)
	const total = 100_000
	file := numbered(total, `{"id":"m%d"}`)
	check := func(cause string) {
		p := n.feed(file, "send q --file - --json --retry-for 300ms").exits(1)
		assert.Regexp(t, `^(.* may have been stored\n)?busctl: stopped with 0 sent.*`+cause+`.*\n$`, p.stderr.String())
		assert.Less(t, strings.Count(p.stdout.String(), "\n"), total)
	}
	check("does not exist")
	n.stop()
	check("cannot reach busd")
}

func TestALongSendShowsProgress(t *testing.T) {
	n := newNode(t)
	n.run("queue create q")
	tty, _, screen := terminal(t)
	cmd := n.busctl("send q --file -")
	cmd.Stderr = tty
	_, write := startPiped(t, cmd)
	require.Eventually(t, func() bool {
		write("{}\n")
		return strings.Contains(screen.String(), " message")
	}, patience, poll)
}

func TestTimesRoundTrip(t *testing.T) {
	n := newNode(t)
	n.run("queue create from")
	n.run("queue create to")
	n.run("send from past --at 2001-02-03T04:05:06+01:00 --ttl 36h")
	n.run("send from future --at", "2101-02-03 04:05:06Z")
	assert.Contains(t, n.run("peek from"), "state=scheduled due_at=2101-02-03T04:05:06Z")
	n.fill("to", n.run("peek from --json"))
	assert.Equal(t, counts{Active: 1, Scheduled: 1}, n.queue("to").Counts)
	assert.Contains(t, n.run("receive to --json"), `"ttl":"1d12h","scheduled_at":"2001-02-03T03:05:06Z","body":"past"`)
}

func TestAnAtomicSendIsAllOrNothing(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --fragments 4 --max-message-size 1KiB")
	good := numbered(3, `{"id":"m%d","key":"k"}`)
	for last, cause := range map[string]string{
		`{"key":`: "line 4", `{"key":"other"}`: "one key", `{"key":"k","body":"` + strings.Repeat("x", 2048) + `"}`: "limit is 1.0 KiB",
		numbered(10_000, `{"id":"n%d","key":"k"}`): "up to 10000",
	} {
		assert.Regexp(t, "nothing was sent: .*"+cause, n.feed(good+last, "send q --atomic --file -").exits(1).stderr.String())
	}
	assert.Zero(t, n.queue("q").Counts)
	assert.Equal(t, "Sent 3 messages.\n", n.feed(good, "send q --atomic --file -").exits(0).stdout.String())
}
