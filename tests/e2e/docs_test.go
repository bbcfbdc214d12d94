package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The docs' examples are the lines of console blocks that begin with "$ " and run
// busctl, busd restore or busd check. Each is followed by all that it prints, where "..."
// stands for part of a line or, alone, for any lines. One that fails ends in "# exits N".
type docExample struct {
	command, output string
	status          int
}

var (
	consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
	isExample    = regexp.MustCompile(`(^|\| )(busctl|busd restore|busd check) `)
	exitComment  = regexp.MustCompile(`# exits (\d)$`)
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
)

// docPages returns the text of each page, by its path.
func docPages(t *testing.T) map[string]string {
	paths, err := filepath.Glob(filepath.Join(moduleRoot, "docs", "*.md"))
	require.NoError(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, filepath.Join(moduleRoot, "README.md")) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		pages[path] = string(text)
	}
	return pages
}

func docExamples(page string) (examples []docExample) {
	for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
		for _, step := range prompt.Split(strings.ReplaceAll(block[1], "\\\n", ""), -1)[1:] {
			var e docExample
			e.command, e.output, _ = strings.Cut(step, "\n")
			if exit := exitComment.FindStringSubmatch(e.command); exit != nil {
				e.status, _ = strconv.Atoi(exit[1]) // the pattern admits only a digit
			}
			if isExample.MatchString(e.command) {
				examples = append(examples, e)
			}
		}
	}
	return examples
}

// unpadded drops the spaces that align columns, since their number follows the values.
func unpadded(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		lines.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return lines.String()
}

func (e docExample) shows(printed string) bool {
	pattern := regexp.QuoteMeta(unpadded(e.output))
	pattern = regexp.MustCompile(`(?m)^(\\\.){3}\n`).ReplaceAllLiteralString(pattern, `(.*\n)*`)
	pattern = strings.ReplaceAll(pattern, `\.\.\.`, `.*`)
	return regexp.MustCompile(`^` + pattern + `$`).MatchString(unpadded(printed))
}

// A page's examples run in order, on a node of their own.
func TestDocsExamples(t *testing.T) {
	t.Parallel()
	for path, page := range docPages(t) {
		examples := docExamples(page)
		if len(examples) == 0 {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			begin := newNode
			if filepath.Base(path) == "security.md" {
				begin = newSecureNode
			}
			var flags []string
			if strings.Contains(page, "start `busd --region eu,us`") {
				flags = []string{"--region", "eu,us"}
			}
			n, dir := begin(t, flags...), t.TempDir()
			for _, e := range examples {
				var printed transcript
				shell := exec.CommandContext(t.Context(), "sh", "-c", e.command)
				shell.Env = append(n.busctl("").Env, "PATH="+binaries+string(os.PathListSeparator)+os.Getenv("PATH"))
				shell.Dir, shell.Stdout, shell.Stderr = dir, &printed, &printed
				t.Log("$", e.command)
				start(t, shell).exits(e.status)
				assert.True(t, e.shows(printed.String()), "$ %s\nThe page shows:\n%s\nIt printed:\n%s", e.command, e.output, &printed)
			}
		})
	}
}

func TestDocsExamplesAreReadStrictly(t *testing.T) {
	examples := docExamples("```console\n$ busctl a # exits 1\nid  ... end.\n...\nlast\n$ ls\n$ echo | busctl b\n```\n")
	require.Equal(t, []docExample{{"busctl a # exits 1", "id  ... end.\n...\nlast\n", 1}, {"echo | busctl b", "", 0}}, examples)
	for printed, want := range map[string]bool{
		"id 7 end.\nlast\n":          true,
		"id    7 end.\na\nb\nlast\n": true,
		"id 7 end!\nlast\n":          false,
		"id 7\n8 end.\nlast\n":       false,
		"id 7 end.\nlast\nmore\n":    false,
		"":                           false,
	} {
		assert.Equal(t, want, examples[0].shows(printed), "%q", printed)
	}
	assert.False(t, examples[1].shows("anything\n"))
}

func TestDocsLinks(t *testing.T) {
	pages := docPages(t)
	for path, page := range pages {
		for _, link := range relativeLink.FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "a link in %s", path)
			if text, isPage := pages[target]; isPage && link[2] != "" {
				heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(regexp.QuoteMeta(link[2]), "-", `[ -]`) + `$`)
				assert.True(t, heading.MatchString(text), "%s links to %s, which has no heading %s", path, target, link[2])
			}
		}
	}
}

func TestDocsReferenceHasEveryFlag(t *testing.T) {
	reference := docPages(t)[filepath.Join(moduleRoot, "docs", "reference.md")]
	for _, program := range []string{"busd", "busctl"} {
		help := start(t, command(t, program, "--help")).exits(0).stdout.String()
		flags := regexp.MustCompile(`(?m)^ +(--[a-z-]+)(?:=|  )`).FindAllStringSubmatch(help, -1)
		require.NotEmpty(t, flags)
		for _, flag := range flags {
			listed := regexp.MustCompile("`" + flag[1] + "[ `]").MatchString(reference)
			assert.True(t, listed || flag[1] == "--version", "the reference lacks %s %s", program, flag[1])
		}
	}
}

func TestDocsNameOnlyTestsThatExist(t *testing.T) {
	var declared []byte
	require.NoError(t, filepath.WalkDir(moduleRoot, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			var source []byte
			source, err = os.ReadFile(path)
			declared = append(declared, source...)
		}
		return err
	}))
	named := regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(docPages(t)[filepath.Join(moduleRoot, "docs", "fault-testing.md")], -1)
	require.NotEmpty(t, named)
	for _, name := range named {
		assert.True(t, bytes.Contains(declared, []byte("\nfunc "+name[1]+"(")), name[1])
	}
}

func TestEachAlertLinksToTheRunbook(t *testing.T) {
	alerts, err := os.ReadFile(filepath.Join(moduleRoot, "deploy", "monitoring", "alerts.yaml"))
	require.NoError(t, err)
	runbook := strings.ToLower(docPages(t)[filepath.Join(moduleRoot, "docs", "runbook.md")])
	links := regexp.MustCompile(`runbook_url: \S+/docs/runbook\.md#(\S+)`).FindAllStringSubmatch(string(alerts), -1)
	require.Len(t, links, strings.Count(string(alerts), "- alert:"))
	for _, link := range links {
		assert.Contains(t, runbook, "\n## "+strings.ReplaceAll(link[1], "-", " ")+"\n")
	}
}
