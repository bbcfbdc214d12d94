package secretfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{"k=", "k=\n", "\r\n k= \r\n\r\n", "\ufeffk=\r\n", "\xff\xfek\x00=\x00\r\x00\n\x00", "\xfe\xff\x00k\x00="} {
		secret, err := Flag("key", "", saved(t, text))
		require.NoError(t, err)
		assert.Equal(t, "k=", secret, "%q", text)
	}
}

func TestRefusalsDoNotQuoteTheSecret(t *testing.T) {
	for says, given := range map[string][2]string{
		"empty":         {"", saved(t, "\n")},
		"than one line": {"", saved(t, "hunter2\nhunter2")},
		"larger":        {"", saved(t, strings.Repeat("hunter2", maxBytes/6))},
		"no such file":  {"", "hunter2"},
		"use one":       {"hunter2", saved(t, "hunter2")},
		"blank":         {" ", ""},
	} {
		_, err := Flag("key", given[0], given[1])
		require.ErrorContains(t, err, says)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
