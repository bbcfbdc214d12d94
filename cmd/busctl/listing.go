package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/busd/busd/client"
)

// A listing prints messages whole, one a line, as they come.
type listing struct {
	out     *output
	started bool
}

// print writes each message by itself, and calls printed once it has left this process.
func (l *listing) print(messages []*client.Stored, printed func()) error {
	lines, err := l.render(messages)
	if err != nil {
		return err
	}
	for _, line := range lines {
		if err := l.out.write(line); err != nil {
			return err
		}
		printed()
	}
	return nil
}

func (l *listing) render(messages []*client.Stored) (lines [][]byte, err error) {
	if l.out.json || len(messages) == 0 {
		lines = make([][]byte, len(messages))
		for i := 0; i < len(messages) && err == nil; i++ {
			lines[i], err = encodeMessage(messages[i])
		}
		return lines, err
	}
	var t table
	t.add("SEQUENCE", "FRAGMENT", "DELIVERIES", "ID", "FIELDS", "BODY")
	for _, m := range messages {
		t.add(m.Sequence, m.Fragment(), m.DeliveryCount, m.ID, cmp.Or(describeFields(m), "-"), cmp.Or(string(m.Body), "(empty)"))
	}
	lines = slices.Collect(bytes.Lines([]byte(t.String())))
	if !l.started {
		l.started, lines[1] = true, slices.Concat(lines[0], lines[1])
	}
	return lines[1:], nil
}

// describeFields lists what a message has besides its id and body, with its properties in braces.
func describeFields(m *client.Stored) string {
	var fields, properties []string
	for _, field := range [][2]string{
		{"key", m.PartitionKey}, {"session", m.SessionID}, {"correlation_id", m.CorrelationID}, {"subject", m.Subject},
		{"to", m.To}, {"reply_to", m.ReplyTo}, {"reply_to_session", m.ReplyToSessionID}, {"content_type", m.ContentType},
		{"dead_letter_reason", m.DeadLetterReason}, {"dead_letter_description", m.DeadLetterDescription},
	} {
		if field[1] != "" {
			fields = append(fields, pair(field[0], field[1]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		typeName, text := formatValue(m.Properties[name])
		if typeName != impliedType(text) && typeName != "null" {
			name += ":" + typeName
		}
		properties = append(properties, pair(name, text))
	}
	if len(properties) > 0 {
		fields = append(fields, fmt.Sprintf("{%s}", strings.Join(properties, " ")))
	}
	return strings.Join(fields, " ")
}

func pair(name, value string) string {
	if value == "" || strings.ContainsAny(value, ` "`) {
		value = strconv.Quote(value)
	}
	return name + "=" + value
}
