package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/api/valuejson"
	"github.com/busd/busd/client"
)

// A listing prints messages whole, one a line, as they come.
type listing struct {
	out     *output
	started bool
	// text has the lines that are not yet written, and ends says where each message's end.
	text bytes.Buffer
	ends []int
}

// writeBytes is what a pipe holds. An interrupted write may have printed that much more than is settled.
const writeBytes = 64 << 10

// print calls printed for each message, once it has left this process.
func (l *listing) print(messages []*client.Stored, printed func()) error {
	var rows [][]byte
	if !l.out.json && len(messages) > 0 {
		rows = l.tabulate(messages)
	}
	for i, m := range messages {
		if rows != nil {
			l.text.Write(rows[i])
		} else if err := addMessageLine(&l.text, viewMessage(m)); err != nil {
			return err
		}
		if l.ends = append(l.ends, l.text.Len()); l.text.Len() >= writeBytes || i == len(messages)-1 {
			if err := l.flush(printed); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *listing) flush(printed func()) error {
	n, err := l.out.stdout.Write(l.text.Bytes())
	for _, end := range l.ends {
		if end <= n {
			printed()
		}
	}
	l.text.Reset()
	l.ends = l.ends[:0]
	return err
}

func (l *listing) tabulate(messages []*client.Stored) [][]byte {
	var t table
	t.add("SEQUENCE", "FRAGMENT", "DELIVERIES", "ID", "FIELDS", "BODY")
	for _, m := range messages {
		t.add(m.Sequence, m.Fragment(), m.DeliveryCount, m.ID, cmp.Or(describeFields(m), "-"), cmp.Or(string(m.Body), "(empty)"))
	}
	lines := slices.Collect(bytes.Lines([]byte(t.String())))
	if !l.started {
		l.started, lines[1] = true, slices.Concat(lines[0], lines[1])
	}
	return lines[1:]
}

// describeFields lists what a message has besides its id and body, with its properties in braces.
func describeFields(m *client.Stored) string {
	var fields []string
	if m.State != client.StateActive {
		fields = append(fields, pair("state", formatState(m.State)))
	}
	for _, field := range [][2]string{
		{"due_at", formatTime(m.DueAt)}, {"expires_at", formatTime(m.ExpiresAt)},
		{"key", m.PartitionKey}, {"session", m.SessionID}, {"correlation_id", m.CorrelationID}, {"subject", m.Subject},
		{"to", m.To}, {"reply_to", m.ReplyTo}, {"reply_to_session", m.ReplyToSessionID}, {"content_type", m.ContentType},
		{"dead_letter_source", m.DeadLetterSource}, {"dead_letter_reason", m.DeadLetterReason}, {"dead_letter_description", m.DeadLetterDescription},
	} {
		if field[1] != "" {
			fields = append(fields, pair(field[0], field[1]))
		}
	}
	if len(m.Properties) > 0 {
		fields = append(fields, describeProperties(valuejson.View(m.Properties)))
	}
	return strings.Join(fields, " ")
}

// describeProperties is empty for none.
func describeProperties(properties map[string]valuejson.Property) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		typeName, text := api.FormatValue(properties[name].Value)
		if typeName != valuejson.ImpliedType(text) && typeName != "null" {
			name += ":" + typeName
		}
		pairs = append(pairs, pair(name, text))
	}
	if len(pairs) == 0 {
		return ""
	}
	return fmt.Sprintf("{%s}", strings.Join(pairs, " "))
}

// formatTime is empty for none.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func pair(name, value string) string {
	if value == "" || strings.ContainsAny(value, ` "`) {
		value = strconv.Quote(value)
	}
	return name + "=" + value
}
