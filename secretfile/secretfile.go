// Package secretfile reads keys and certificates from files, however an editor or shell has saved them.
package secretfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes leaves room for a system's whole bundle of authorities.
const maxBytes = 4 << 20

// Text returns a file's contents as UTF-8, without a byte-order mark.
func Text(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxBytes>>20)
	}
	return text, err
}

// Read returns the one line that a file has, without the space around it.
func Read(path string) (string, error) {
	text, err := Text(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read the file: %w", e.Err) // the path may be the secret, given by mistake
	}
	switch text = bytes.TrimSpace(text); {
	case err != nil:
		return "", err
	case len(text) == 0:
		return "", fmt.Errorf("%s is empty", path)
	case bytes.ContainsAny(text, "\r\n"):
		return "", fmt.Errorf("%s has more than one line; it must hold only the secret", path)
	}
	return string(text), nil
}

// Flag returns the secret that was given as --NAME VALUE or --NAME-file PATH, or "" if neither was.
func Flag(name, value, path string) (string, error) {
	if path == "" {
		if trimmed := strings.TrimSpace(value); trimmed != "" || value == "" {
			return trimmed, nil
		}
		return "", fmt.Errorf("--%s is blank", name)
	}
	if value != "" {
		return "", fmt.Errorf("both --%s and --%[1]s-file are set, as flags or variables; use one", name)
	}
	secret, err := Read(path)
	if err != nil {
		return "", fmt.Errorf("--%s-file: %w", name, err)
	}
	return secret, nil
}
