package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestContexts(t *testing.T) {
	n := newSecureNode(t)
	file := filepath.Join(t.TempDir(), "new", "contexts.json")
	busctl := func(code int, words string) string {
		t.Helper()
		cmd := command(t, "busctl", strings.Fields(words)...)
		cmd.Env = append(cmd.Env, "BUSCTL_CONTEXTS_FILE="+file)
		p := start(t, cmd).exits(code)
		printed := p.stdout.String() + p.stderr.String()
		assert.NotContains(t, printed, rootKey)
		return printed
	}
	busctl(0, "context save prod --server "+n.grpc+" --access-key "+rootKey)
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	busctl(0, "queue create q --context prod")
	assert.Contains(t, busctl(1, "context use prud"), `did you mean "prod"?`)
	busctl(0, "context use prod")
	assert.Regexp(t, `^busctl \S+ .*\nbusd \S+ at `+n.grpc, busctl(0, "version"))
	assert.Contains(t, busctl(0, "context list"), n.grpc)
	assert.Contains(t, busctl(0, "context list --json"), `"current":true`)

	assert.Contains(t, busctl(1, "queue list --server "+n.grpc), "set BUSCTL_ACCESS_KEY", "the key is for the context alone")
	assert.Contains(t, busctl(2, "queue list --context prod --server "+n.grpc), "use one")

	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(text), `"access_key": "`, `"access_key": `, 1)), 0o600))
	assert.Contains(t, busctl(1, "context list"), "line 6 is not valid JSON")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n\r\n")), 0o600))
	busctl(0, "queue show q")

	busctl(0, "context delete prod")
	assert.Equal(t, "[]\n", busctl(0, "context list --json"))
}

func TestHintsNameOnlyWhatTheCallerMayList(t *testing.T) {
	n := newSecureNode(t)
	n.run("queue create orders")
	assert.Contains(t, n.fail(1, "send ordres x"), `did you mean "orders"?`)
	assert.Equal(t, "orders\n", n.run("__complete peek o"))

	n.accessKey = tokenFor("worker", n.createKey("worker", "", "send,listen").Primary, "")
	complaint := n.fail(1, "send ordres x")
	assert.Contains(t, complaint, "does not exist")
	assert.NotContains(t, complaint, "orders")
	assert.Empty(t, n.run("__complete peek o"))
}

func TestCompletion(t *testing.T) {
	n := newNode(t)
	for _, words := range []string{"queue create orders", "topic create events", "subscription create events audit"} {
		n.run(words)
	}
	for line, want := range map[string]string{
		"subs_": "subscription", "queue sho_": "show", "queue show _": "orders", "queue create _": "", "topic show --json _": "events",
		"subscription show events _": "audit", "rule list _": "events/subscriptions/audit", "send orders _": "", "apply _": "",
		"receive orders --settle d_": "dead-letter defer", "send orders x --correl_": "--correlation-id", "nonsense --jso_": "--json",
	} {
		var got []string
		for candidate := range strings.Lines(n.run("__complete", strings.Split(strings.TrimSuffix(line, "_"), " ")...)) {
			got = append(got, strings.Fields(candidate)[0])
		}
		assert.Equal(t, want, strings.Join(got, " "), line)
	}

	// Each shell gets the server from the line itself.
	for shell, setup := range map[string][]string{
		"bash": {"--norc", `source <(busctl completion bash)`},
		"zsh":  {"-f", `autoload compinit; compinit -uD; source <(busctl completion zsh)`},
		"fish": {"--no-config", `busctl completion fish | source`},
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				require.Empty(t, os.Getenv("CI"), "CI must run this test: %v", err)
				t.Skip(err)
			}
			cmd := exec.CommandContext(t.Context(), shell, setup[0], "-i")
			cmd.Dir = t.TempDir()
			cmd.Env = []string{"HOME=" + cmd.Dir, "TERM=dumb", "BUSCTL_SERVER=", "PATH=" + binaries + ":" + os.Getenv("PATH")}
			keyboard, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 500})
			require.NoError(t, err)
			defer func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), keyboard.Close() }()
			var screen transcript
			go func() { _, _ = keyboard.WriteTo(&screen) }()
			_, err = keyboard.WriteString(setup[1] + "\nbusctl --server " + n.grpc + " rece\tevents/\t--wait=0s --settle=aba\t\n")
			require.NoError(t, err)
			screen.await(t, `no message came from "events/subscriptions/audit"`)
		})
	}
}

func TestUsersTextNeverReachesATerminalRaw(t *testing.T) {
	n := newNode(t)
	const text = "\x1b]0;owned\a\u009b2J\u202e\r"
	n.run("topic create t --metadata", text)
	n.run("subscription create t s --sessions --filter", "a IS NULL OR a = '"+text+"'")
	n.run("send t", text, "--id", text, "--session", text, "--subject", text, "--prop", text+"="+text)
	const s = "t/subscriptions/s"
	n.run("session state set "+s, text, text)
	for _, args := range [][]string{
		{"topic show t"}, {"rule list " + s}, {"export"}, {"peek " + s}, {"session list " + s}, {"session state get " + s, text}, {"export-messages t"},
		{"receive --settle abandon --any-session --wait 0s " + s}, {"rule test t --prop", "a=" + text},
	} {
		for _, form := range []string{"", " --json"} {
			printed := n.run(args[0], append(args[1:], strings.Fields(form)...)...)
			assert.Contains(t, printed, "owned", args[0])
			assert.False(t, strings.ContainsAny(printed, "\x1b\a\u009b\u202e\r"), "%s%s printed %q", args[0], form, printed)
		}
	}
	assert.NotContains(t, n.fail(1, "peek", text)+n.fail(2, "", "--"+text), "\x1b")
}
