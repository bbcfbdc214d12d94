package compose

import (
	"bytes"
	"debug/elf"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An image is what the Dockerfile's last stage says.
type image struct {
	copies          []*instructions.CopyCommand
	env, entrypoint []string
	healthcheck     []string
	user            string
}

func readFile(t *testing.T, path ...string) []byte {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return text
}

func readStages(t *testing.T) (build, last instructions.Stage) {
	parsed, err := parser.Parse(bytes.NewReader(readFile(t, repository, "Dockerfile")))
	require.NoError(t, err)
	stages, _, err := instructions.Parse(parsed.AST, nil)
	require.NoError(t, err)
	require.Len(t, stages, 2)
	return stages[0], stages[1]
}

func readImage(t *testing.T) (i image) {
	build, last := readStages(t)
	require.Equal(t, "scratch", last.BaseName)
	for _, command := range last.Commands {
		switch c := command.(type) {
		case *instructions.CopyCommand:
			require.Equal(t, build.Name, c.From)
			i.copies = append(i.copies, c)
		case *instructions.EnvCommand:
			for _, pair := range c.Env {
				i.env = append(i.env, pair.Key+"="+pair.Value)
			}
		case *instructions.EntrypointCommand:
			require.False(t, c.PrependShell, "the image has no shell")
			i.entrypoint = c.CmdLine
		case *instructions.HealthCheckCommand:
			i.healthcheck = c.Health.Test
		case *instructions.UserCommand:
			i.user = c.User
		case *instructions.VolumeCommand, *instructions.ExposeCommand:
		default:
			t.Fatalf("these tests cannot follow %s", c)
		}
	}
	return i
}

func credential(t *testing.T, user string) *syscall.Credential {
	var c syscall.Credential
	_, err := fmt.Sscanf(user, "%d:%d", &c.Uid, &c.Gid)
	require.NoError(t, err, "the image has no names for users")
	require.NotZero(t, c.Uid)
	return &c
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	require.NoError(t, err, "%s %s: %s", name, args, output)
}

// copyContext copies the files that .dockerignore lets through.
func copyContext(t *testing.T, to string) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(readFile(t, repository, ".dockerignore")))
	require.NoError(t, err)
	matcher, err := patternmatcher.New(patterns)
	require.NoError(t, err)
	require.NoError(t, fs.WalkDir(os.DirFS(repository), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch ignored, err := matcher.MatchesOrParentMatches(path); {
		case ignored && entry.IsDir():
			return fs.SkipDir
		case ignored || err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, path), 0o755)
		}
		return os.WriteFile(filepath.Join(to, path), readFile(t, repository, path), 0o644)
	}))
}

// buildImage runs the build stage with this machine's Go, and returns a directory with the image's files.
// Those that the base image would supply are left out.
func buildImage(t *testing.T, arch string) (root string) {
	build, _ := readStages(t)
	work, root := t.TempDir(), t.TempDir()
	platform := map[string]string{"TARGETOS": "linux", "TARGETARCH": arch}
	env, workdir := os.Environ(), ""
	for _, command := range build.Commands {
		switch c := command.(type) {
		case *instructions.WorkdirCommand:
			workdir = c.Path + "/"
		case *instructions.CopyCommand:
			require.Equal(t, []string{".", "."}, append(c.SourcePaths, c.DestPath))
			copyContext(t, work)
		case *instructions.ArgCommand:
			for _, arg := range c.Args {
				env = append(env, arg.Key+"="+platform[arg.Key])
			}
		case *instructions.RunCommand:
			shell := exec.CommandContext(t.Context(), "sh", "-c", "umask 022; "+strings.Join(c.CmdLine, " "))
			shell.Dir, shell.Env = work, env
			output, err := shell.CombinedOutput()
			require.NoError(t, err, "%s", output)
		default:
			t.Fatalf("these tests cannot follow %s", c)
		}
	}
	for _, c := range readImage(t).copies {
		for _, source := range c.SourcePaths {
			built, ok := strings.CutPrefix(source, workdir)
			if !ok {
				continue
			}
			if c.Chown != "" && os.Getuid() == 0 {
				run(t, "chown", "-R", c.Chown, filepath.Join(work, built))
			}
			contents, err := filepath.Glob(filepath.Join(work, built, "*"))
			require.NoError(t, err)
			run(t, "install", "-d", filepath.Join(root, c.DestPath))
			run(t, "mv", append(contents, filepath.Join(root, c.DestPath))...)
		}
	}
	return root
}

var cross = flag.Bool("cross", false, "also build the image for the other architecture, which takes over a minute")

func TestTheImageNeedsNoLibraries(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		if arch != runtime.GOARCH && !*cross {
			continue
		}
		t.Run(arch, func(t *testing.T) {
			root := buildImage(t, arch)
			for _, name := range []string{"busd", "busctl"} {
				file := readFile(t, root, "usr/local/bin", name)
				program, err := elf.NewFile(bytes.NewReader(file))
				require.NoError(t, err)
				assert.Equal(t, machine, program.Machine)
				assert.Nil(t, program.Section(".interp"), "%s needs a C library, and the image has none", name)
				t.Logf("%s has %d MiB", name, len(file)>>20)
			}
		})
	}
}
