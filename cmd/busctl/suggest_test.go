package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDidYouMean(t *testing.T) {
	names := []string{"orders", "orders-eu", "orders-us", "events/subscriptions/audit", "events/subscriptions/billing", "q"}
	for typed, want := range map[string]string{
		"ordres":                    `; did you mean "orders"?`,
		"ORDER":                     `; did you mean "orders"?`,
		"orders-es":                 `; did you mean "orders-eu" or "orders-us"?`,
		"events/audit":              `; did you mean "events/subscriptions/audit"?`,
		"events/subscription/audit": `; did you mean "events/subscriptions/audit"?`,
		"events/subscriptions/mail": "",
		"payments":                  "",
	} {
		assert.Equal(t, want, didYouMean(typed, names), typed)
	}
}
