package api

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]uint64{"0": 0, "512": 512, " 256 kib ": 256 << 10, "1.5MiB": 3 << 19, "2GB": 2e9} {
		got, err := ParseSize(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for text, cause := range map[string]string{
		"1,5GiB": "without commas", "1,000": "without commas", "1.000": "such as", "": "such as", "-1": "such as", "big": "such as", "99EiB": "such as",
	} {
		_, err := ParseSize(text)
		require.ErrorContains(t, err, cause, text)
	}
}
