package main

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// selectionFlags choose the messages that meet all that is given.
type selectionFlags struct {
	Where    condition      `group:"Selecting" placeholder:"SQL" help:"Only those that match this filter, such as \"qty > 5 AND sys.Subject = 'order.new'\"."`
	Reason   *string        `group:"Selecting" placeholder:"TEXT" help:"Only those that were dead-lettered for this reason."`
	Body     condition      `group:"Selecting" name:"contains" placeholder:"TEXT" help:"Only those whose body has this exact text."`
	State    []messageState `group:"Selecting" placeholder:"STATE" help:"Only those that are active, deferred, scheduled or retrying."`
	Session  *string        `group:"Selecting" placeholder:"S" help:"Only this session's."`
	Since    *moment        `group:"Selecting" placeholder:"TIME" help:"Only those enqueued, or dead-lettered, since a time such as 2030-01-31T09:30:00Z, or since so long ago, such as 2h."`
	Until    *moment        `group:"Selecting" placeholder:"TIME" help:"Only those from before then."`
	Sequence []sequence     `group:"Selecting" placeholder:"N" help:"Only those with these sequence numbers."`
}

func (f selectionFlags) selects() bool { return !reflect.ValueOf(f).IsZero() }

// endNow leaves out the messages that are yet to come.
func (f *selectionFlags) endNow() {
	if now := time.Now(); f.Until == nil || time.Time(*f.Until).After(now) {
		f.Until = new(moment(now))
	}
}

func (f selectionFlags) selection() client.Selection {
	s := client.Selection{
		Where: string(f.Where), DeadLetterReason: f.Reason, SessionID: f.Session, BodyContains: []byte(f.Body), Sequences: numbersOf(f.Sequence),
	}
	for _, state := range f.State {
		s.States = append(s.States, client.State(state))
	}
	if f.Since != nil {
		s.Since = time.Time(*f.Since)
	}
	if f.Until != nil {
		s.Until = time.Time(*f.Until)
	}
	return s
}

// A condition is never empty: an unset shell variable would select every message.
type condition string

func (c *condition) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("it is empty; leave the flag out to select all")
	}
	*c = condition(text)
	return nil
}

type messageState client.State

func (s *messageState) UnmarshalText(text []byte) error {
	state, known := api.MessageState_value["MESSAGE_STATE_"+strings.ToUpper(string(text))]
	if !known {
		return fmt.Errorf("%.40q is none of active, deferred, scheduled and retrying", text)
	}
	*s = messageState(state)
	return nil
}

// A moment is an instant, or so long ago.
type moment time.Time

func (m *moment) UnmarshalText(text []byte) error {
	if ago, err := api.ParseDuration(string(text)); err == nil {
		*m = moment(time.Now().Add(-ago))
		return nil
	}
	if (*instant)(m).UnmarshalText(text) != nil {
		return fmt.Errorf("%.40q is neither a time with its zone, such as 2030-01-31T09:30:00Z, nor a duration, such as 2h", text)
	}
	return nil
}

// noteScan says what a search has left out.
func (o *output) noteScan(scan *api.Scan) {
	if scan.GetFailed() > 0 {
		o.notef("the filter failed on %s, left out; the first was %s", plural(scan.Failed, "message"), scan.Failure)
	}
	o.noteDown(scan.GetUnavailableFragments(), "their messages are left out")
}
