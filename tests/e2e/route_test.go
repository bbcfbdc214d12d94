package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoutePreviewsAFileOfKeysHoweverItWasSaved(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --fragments 2 --partitioner", "number(key) % fragments")
	var clean strings.Builder
	for i := range 4500 { // which takes several calls
		fmt.Fprintln(&clean, i%6)
	}
	for _, text := range []string{clean.String(), "\ufeff" + strings.ReplaceAll(clean.String(), "\n", " \r\n\r\n")} {
		path := filepath.Join(t.TempDir(), "keys.txt")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		assert.Contains(t, n.run("route q --json --fragments 3 --keys", path), `{"messages":4500,"keys":6,`+
			`"now":{"fragments":[2250,2250],"keyless":0,"refused":0,"skew":1},`+
			`"then":{"fragments":[1500,1500,1500],"keyless":0,"refused":0,"skew":1},"moved_keys":4,"refusal":"the partitioner`)
	}
}
