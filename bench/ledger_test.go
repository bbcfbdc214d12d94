package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLedger(t *testing.T) {
	sent := makeBodies(0, 3, 128)
	a, b, c := sent[0], sent[1], sent[2]
	flipped := slices.Clone(b)
	flipped[127] ^= 1

	for name, test := range map[string]struct {
		arrivals     [][]byte
		allowDoubles bool
		fault        string
	}{
		"whole, in any order":  {arrivals: [][]byte{c, a, b}},
		"corrupt":              {arrivals: [][]byte{a, flipped, c}, fault: "corrupt or never sent: 1\nnot received: 1 of 3"},
		"truncated":            {arrivals: [][]byte{a, b, c, b[:3]}, fault: "corrupt or never sent: 1"},
		"never sent":           {arrivals: [][]byte{a, b, c, makeBodies(3, 1, 128)[0]}, fault: "corrupt or never sent: 1"},
		"doubled":              {arrivals: [][]byte{a, b, c, b}, fault: "duplicates: 1"},
		"doubled, allowed":     {arrivals: [][]byte{a, b, c, b}, allowDoubles: true},
		"lost":                 {arrivals: [][]byte{a, c}, fault: "not received: 1 of 3"},
		"lost behind a double": {arrivals: [][]byte{a, a, c}, allowDoubles: true, fault: "not received: 1 of 3"},
	} {
		t.Run(name, func(t *testing.T) {
			l := new(ledger)
			l.sent.Store(int64(len(sent)))
			for _, body := range test.arrivals {
				l.record(body)
			}
			if err := l.audit(!test.allowDoubles); test.fault == "" {
				assert.NoError(t, err)
			} else {
				assert.EqualError(t, err, test.fault)
			}
		})
	}
}

func TestLedgerWantsACopyAtEachReceiver(t *testing.T) {
	l := &ledger{extraCopies: 1}
	l.sent.Store(1)
	body := makeBodies(0, 1, 128)[0]
	l.recordCopy(body, 0)
	l.recordCopy(body, 0)
	assert.EqualError(t, l.audit(true), "duplicates: 1\nnot received: 1 of 2")
	l.recordCopy(body, 1)
	assert.NoError(t, l.audit(false))
}
