package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type sendCommand struct {
	Entity string  `arg:"" help:"The queue."`
	Body   *string `arg:"" optional:"" help:"The message's body. Put -- before one that begins with a dash."`
	File   string  `short:"f" placeholder:"FILE" help:"Send the messages of a JSON Lines file; - reads standard input."`
	messageFlags

	properties client.Properties
}

type messageFlags struct {
	ID            string   `placeholder:"ID" help:"The message's id (default: a new ULID)."`
	Key           string   `placeholder:"K" help:"Partition key. Messages with one key go to one fragment, in order."`
	Session       string   `placeholder:"S" help:"Session id. It routes as a key does, and must equal --key if both are given."`
	Subject       string   `placeholder:"TEXT" help:"What the message is about."`
	CorrelationID string   `placeholder:"ID" help:"The id that ties it to other messages."`
	ContentType   string   `placeholder:"TYPE" help:"The body's media type."`
	Prop          []string `sep:"none" placeholder:"NAME=VALUE" help:"A property; repeatable. JSON's numbers and booleans are read as such, and NAME:TYPE=VALUE sets the type."`
}

func (sendCommand) Help() string {
	return `Examples:

	busctl send orders 'two teas' --key cust-9 --prop qty=2 --prop zip:string=10115
	busctl send orders --file orders.jsonl
	busctl peek orders --dlq --json | busctl send retries --file -

Each line of a file is a message of up to ` + humanize.IBytes(maxLineBytes) + `, as receive --json prints it:

	{"id":"o-17","key":"cust-9","properties":{"qty":7},"body":"two teas"}

Its keys, all optional, are id, key, session, correlation_id, subject, to, reply_to, reply_to_session, content_type, properties, and body or body_base64. A property of another type than JSON's is written {"type":"int32","value":"7"}. The types are ` + typeNames + `.

A line that fails is reported, the rest are sent, and the exit code is 1. With --json, each message gets a line once it is acknowledged, in input order.`
}

func (cmd *sendCommand) AfterApply() (err error) {
	switch {
	case (cmd.Body == nil) == (cmd.File == ""):
		return errors.New("give either a body or --file")
	case cmd.File != "" && !reflect.ValueOf(cmd.messageFlags).IsZero():
		return errors.New("with --file, each line sets its own id, key, properties and the like; leave out those flags")
	}
	cmd.properties, err = propertyFlags(cmd.Prop)
	return err
}

func (cmd *sendCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	sender := c.Sender(cmd.Entity)
	if cmd.File != "" {
		return sendFile(ctx, sender, cmd.File, out)
	}
	result, err := sender.Send(ctx, &client.Message{
		ID: cmd.ID, Body: []byte(*cmd.Body), PartitionKey: cmd.Key, SessionID: cmd.Session,
		Subject: cmd.Subject, CorrelationID: cmd.CorrelationID, ContentType: cmd.ContentType, Properties: cmd.properties,
	})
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
