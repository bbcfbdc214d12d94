package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type sendCommand struct {
	Entity string  `arg:"" help:"The queue or topic."`
	Body   *string `arg:"" optional:"" help:"The message's body. Put -- before one that begins with a dash."`
	File   string  `short:"f" placeholder:"FILE" help:"Send the messages of a JSON Lines file; - reads standard input."`
	Atomic bool    `help:"Send all of the file in one transaction, or none of it."`
	messageFlags

	single *client.Message
}

func (sendCommand) Help() string {
	return `Examples:

	busctl send orders 'two teas' --key cust-9 --prop qty=2 --prop zip:string=10115
	busctl send orders 'remind me' --delay 1h --ttl 10m
	busctl send orders --file orders.jsonl
	busctl send orders --file cust-9.jsonl --atomic
	busctl peek orders --dlq --json | busctl send retries --file -

Each line of a file is a message of up to ` + humanize.IBytes(maxLineBytes) + `, as receive --json prints it:

	{"id":"o-17","key":"cust-9","properties":{"qty":7},"body":"two teas"}

Its keys, all optional, are id, key, session, empty_session, to_fragment, correlation_id, subject, to, reply_to, reply_to_session, content_type, properties, ttl, delay or scheduled_at (as --at), body or body_base64, and for AMQP receivers body_form and amqp_base64. A property of another type than JSON's is written {"type":"int32","value":"7"}. The types are ` + api.ValueTypeNames + `.

A line that fails is reported, the rest are sent, and the exit code is 1. With --json, each message gets a line once it is acknowledged, in input order.

With --atomic, one bad line stops them all. A transaction holds up to ` + humanize.Comma(api.MaxTransactionItems) + ` messages and ` + humanize.IBytes(api.MaxTransactionBytes) + `, and with more than one fragment its messages must share a key or session.`
}

func (cmd *sendCommand) AfterApply() (err error) {
	switch {
	case (cmd.Body == nil) == (cmd.File == ""):
		return errBodyOrFile
	case cmd.Atomic && cmd.File == "":
		return errors.New("--atomic is for --file; one message is always stored whole or not at all")
	}
	cmd.single, err = cmd.message(*cmp.Or(cmd.Body, new("")), cmd.File)
	return err
}

func (cmd *sendCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	switch {
	case cmd.Atomic:
		return sendAtomically(ctx, c, cmd.Entity, cmd.File, out)
	case cmd.File != "":
		return sendFile(ctx, c.Sender(cmd.Entity), cmd.File, out)
	}
	result, err := c.Sender(cmd.Entity).Send(ctx, cmd.single)
	if err != nil {
		_ = out.result(viewRefusal(result, 0), "") // the send's error matters more
		return err
	}
	text := "Sent %s to fragment %d, with sequence number %d."
	if result.Duplicate {
		text = "Not stored again: %s is a duplicate. The first went to fragment %d, with sequence number %d."
	}
	return out.result(viewSent(result), linef(text, result.ID, result.Fragment(), result.Sequence))
}

type sentView struct {
	ID        string `json:"id"`
	Sequence  string `json:"sequence"`
	Fragment  int    `json:"fragment"`
	Duplicate bool   `json:"duplicate"`
}

func viewSent(r client.SendResult) sentView {
	return sentView{r.ID, formatSequence(r.Sequence), r.Fragment(), r.Duplicate}
}

type refusalView struct {
	ID             string `json:"id"`
	Error          string `json:"error"`
	Code           string `json:"code"`
	Retryable      bool   `json:"retryable"`
	OutcomeUnknown bool   `json:"outcome_unknown"`
	Line           int    `json:"line,omitzero"`
}

// viewRefusal describes a failed send. Its line is 0 if it is not from a file.
func viewRefusal(r client.SendResult, line int) refusalView {
	e, text := api.AsError(r.Err), explain(r.Err)
	if line > 0 {
		text = fmt.Sprintf("line %d: %s", line, text)
	}
	return refusalView{strings.ToValidUTF8(r.ID, "\uFFFD"), text, e.Code, e.Retryable, e.OutcomeUnknown, line}
}
