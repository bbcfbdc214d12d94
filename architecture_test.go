package busd

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/busd/busd/"

// sources lists the product's Go files, without tests and other modules.
func sources(t *testing.T) (files []string) {
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || path.Dir(name) == "." && !entry.IsDir() || name == "." {
			return err
		}
		if entry.IsDir() {
			if _, err := os.Stat(path.Join(name, "go.mod")); err == nil || name == "tests" || name[0] == '.' {
				return fs.SkipDir
			}
		} else if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			files = append(files, name)
		}
		return nil
	}))
	require.NotEmpty(t, files)
	return files
}

// layers lists the packages in the table of docs/architecture.md, from the top.
func layers(t *testing.T) (packages []string) {
	page, err := os.ReadFile("docs/architecture.md")
	require.NoError(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|").FindAllStringSubmatch(string(page), -1) {
		packages = append(packages, strings.Split(row[1], "`, `")...)
	}
	return packages
}

func TestImportsRunDownTheTableOfPackages(t *testing.T) {
	table := layers(t)
	// depth is that of a package, or else of the one that it lies in.
	depth := func(name string) float64 {
		if strings.HasSuffix(name, "pb") || slices.Contains(strings.Split(name, "/"), "internal") {
			return float64(slices.Index(table, "api")) - 0.5
		}
		if i := slices.Index(table, name); i >= 0 {
			return float64(i)
		}
		parent := slices.Index(table, path.Dir(name))
		require.GreaterOrEqual(t, parent, 0, "the table lacks package %s", name)
		return float64(parent)
	}
	for _, name := range sources(t) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		own := depth(path.Dir(name))
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				assert.LessOrEqual(t, own, depth(imported), "%s imports %s, which is above it", name, imported)
			}
		}
	}
}

func TestTheFilesThatAPackagesDocNamesExist(t *testing.T) {
	named := regexp.MustCompile(`[a-z_*]+\.go\b`)
	for _, name := range sources(t) {
		if path.Base(name) != "doc.go" {
			continue
		}
		doc, err := os.ReadFile(name)
		require.NoError(t, err)
		for _, pattern := range named.FindAllString(string(doc), -1) {
			found, err := filepath.Glob(path.Join(path.Dir(name), pattern))
			require.NoError(t, err)
			assert.NotEmpty(t, found, "%s names %s", name, pattern)
		}
	}
}
