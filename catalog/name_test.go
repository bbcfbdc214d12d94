package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/api"
)

func TestCheckName(t *testing.T) {
	for _, name := range []string{"q", "7", "Orders.v2-eu_1~x", "a/b/c", "_a", "Fault--Shop/Order--", "subscriptions/a", "a/b/Subscriptions/c", "a/subscriptions", strings.Repeat("n", 260)} {
		assert.NoError(t, CheckName(name))
	}
	for name, says := range map[string]string{
		"":                       "empty",
		strings.Repeat("n", 261): "261 characters, limit is 260",
		"a b":                    `' ' is not allowed`,
		"café":                   `'é' is not allowed`,
		"a\x1b[2Jb":              `bad name "a\x1b[2Jb": '\x1b' is not allowed`,
		"a%sb":                   `bad name "a%sb": '%' is not allowed`,
		"-a":                     "begin with a letter, digit or _",
		"a/":                     "cannot end with . or /",
		"a/subscriptions/":       "empty",
		"a/subscriptions/" + strings.Repeat("n", 51): "up to 50 characters",
		"a//b":                "between slashes",
		"a/../b":              "between slashes",
		"a/Subscriptions/b/c": "kept for the address of a subscription",
	} {
		err := CheckName(name)
		assert.ErrorIs(t, err, api.ErrInvalidArgument, name)
		assert.ErrorContains(t, err, says)
	}
}
