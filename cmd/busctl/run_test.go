package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/busdtest"
)

// runOn runs a command in this process, and returns what it printed.
func runOn(t *testing.T, b *busdtest.Broker, args ...string) (stdout, stderr string, _ error) {
	t.Helper()
	var printed, remarks strings.Builder
	var cli commands
	invocation, err := newParser(&cli).Parse(args)
	require.NoError(t, err)
	invocation.BindTo(t.Context(), (*context.Context)(nil))
	err = invocation.Run(b.Client, &output{&printed, &remarks, cli.JSON})
	return printed.String(), remarks.String(), err
}

func mustRunOn(t *testing.T, b *busdtest.Broker, args ...string) string {
	t.Helper()
	stdout, stderr, err := runOn(t, b, args...)
	require.NoError(t, err, stderr)
	return stdout
}
