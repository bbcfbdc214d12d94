package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// A routePreview adds up where a file's messages would go.
type routePreview struct {
	Messages int         `json:"messages"`
	Keys     int         `json:"keys"`
	Now      spreadView  `json:"now"`
	Then     *spreadView `json:"then,omitzero"`
	// Moved counts the keys of now of which some message would change fragment.
	Moved   *int   `json:"moved_keys,omitzero"`
	Refusal string `json:"refusal,omitzero"`

	// moves has the hash of each key.
	moves map[uint64]bool
	seed  maphash.Seed
	fault error
}

type spreadView struct {
	Fragments []int   `json:"fragments"`
	Keyless   int     `json:"keyless"`
	Refused   int     `json:"refused"`
	Skew      float64 `json:"skew"`
}

const (
	// These keep a request, and the answer, well within a batch.
	previewMessages = 2000
	previewBytes    = 4 << 20
	maxPreviewKeys  = 10_000_000
	spreadBarWidth  = 30
)

func (cmd *routeCommand) preview(ctx context.Context, c *client.Client, out *output) error {
	p := &routePreview{moves: map[uint64]bool{}, seed: maphash.MakeSeed()}
	var messages []*client.Message
	var lines []int
	var size int
	ask := func() error {
		response, err := c.Route(ctx, cmd.Entity, messages, cmd.then...)
		if err == nil {
			err = p.add(response, lines)
		}
		messages, lines, size = messages[:0], lines[:0], 0
		return err
	}
	each := eachMessage
	if cmd.Keys != "" {
		each = eachKey
	}
	var failure error // which is no line's fault
	err := each(cmp.Or(cmd.Keys, cmd.File), func(line int, m *client.Message) error {
		if size += roughSize(m); len(messages) == previewMessages || size > previewBytes {
			failure, size = ask(), roughSize(m)
		}
		messages, lines = append(messages, m), append(lines, line)
		return failure
	})
	if err != nil {
		return cmp.Or(failure, err)
	}
	if len(messages) == 0 {
		return errors.New("the file is empty")
	}
	if err := ask(); err != nil {
		return err
	}
	return cmp.Or(out.result(p, p.String()), p.fault)
}

func roughSize(m *client.Message) int {
	return (&api.Message{Body: m.Body, Properties: m.Properties, Amqp: m.AMQP, Subject: m.Subject}).SizeVT()
}

// eachKey makes a message of each line, with the key in both of the places that an expression may read.
func eachKey(path string, use func(line int, m *client.Message) error) error {
	file, err := openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for line, err := range readLines(file, maxLineBytes) {
		if err = cmp.Or(err, line.fault); err != nil {
			return err
		}
		key := string(bytes.TrimSpace(line.text))
		if strings.Contains(key, "\r") {
			return errors.New("the lines end in CR alone; save the file with LF or CRLF")
		}
		if strings.HasPrefix(key, `{"`) {
			return fmt.Errorf("line %d is JSON, and not a key; give messages with --file", line.number)
		}
		if err := use(line.number, &client.Message{PartitionKey: key, SessionID: key}); err != nil {
			return err
		}
	}
	return nil
}

func (p *routePreview) add(response *api.RouteResponse, lines []int) error {
	p.Messages, p.Refusal = p.Messages+len(lines), response.Refusal
	p.fault = cmp.Or(p.fault, p.Now.add(response.Now, lines, ""))
	if response.Then != nil {
		p.Then, p.Moved = cmp.Or(p.Then, &spreadView{}), cmp.Or(p.Moved, new(0))
		p.fault = cmp.Or(p.fault, p.Then.add(response.Then, lines, " with those settings"))
	}
	for i, now := range response.Now.Destinations {
		if now.Key == nil {
			continue
		}
		hash := maphash.String(p.seed, *now.Key)
		moved := p.moves[hash]
		if !moved && response.Then != nil {
			then := response.Then.Destinations[i]
			if moved = then.Error == nil && (then.Fragment == nil || *then.Fragment != now.GetFragment()); moved {
				*p.Moved++
			}
		}
		p.moves[hash] = moved
	}
	if p.Keys = len(p.moves); p.Keys > maxPreviewKeys {
		return fmt.Errorf("the file has more than %d different keys; give a sample of it", maxPreviewKeys)
	}
	return nil
}

// add returns the first refusal.
func (s *spreadView) add(trial *api.RouteTrial, lines []int, when string) (first error) {
	s.Fragments = append(s.Fragments, make([]int, max(int(trial.Fragments)-len(s.Fragments), 0))...)
	for i, to := range trial.Destinations {
		switch {
		case to.Error != nil:
			if s.Refused++; first == nil {
				first = fmt.Errorf("line %d is the first that would be refused%s: %w", lines[i], when, to.Error)
			}
		case to.Fragment == nil:
			s.Keyless++
		default:
			s.Fragments[*to.Fragment]++
		}
	}
	var most, sum int
	for _, index := range trial.Shared {
		most, sum = max(most, s.Fragments[index]), sum+s.Fragments[index]
	}
	s.Skew = math.Round(100*float64(most*len(trial.Shared))/float64(max(sum, 1))) / 100
	return first
}

func (p *routePreview) String() string {
	text := linef("%s with %s.", plural(p.Messages, "message"), plural(p.Keys, "key"))
	if p.Then == nil {
		return text + p.Now.show(slices.Max(p.Now.Fragments))
	}
	most := max(slices.Max(p.Now.Fragments), slices.Max(p.Then.Fragments))
	return text + p.Now.show(most) + "\nWith those settings:\n" + p.Then.show(most) +
		linef("%s would move (%.0f%%).", plural(*p.Moved, "key"), 100*float64(*p.Moved)/float64(max(p.Keys, 1))) + showRefusal(p.Refusal)
}

func (s *spreadView) show(most int) string {
	var t table
	t.add("FRAGMENT", "MESSAGES")
	for index, n := range s.Fragments {
		t.add(index, n, strings.Repeat("█", (n*spreadBarWidth+most-1)/max(most, 1)))
	}
	if s.Keyless > 0 {
		t.add("any", s.Keyless)
	}
	if s.Refused > 0 {
		t.add("refused", s.Refused)
	}
	return t.String() + linef("Skew: %.2f", s.Skew)
}
