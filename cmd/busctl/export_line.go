package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// A subqueue is named in each line of an export.
type subqueue string

const (
	mainQueue           subqueue = "main"
	deadLetters         subqueue = "dead_letter"
	transferDeadLetters subqueue = "transfer_dead_letter"
)

func (s subqueue) options() []client.ReceiveOption {
	return subqueueFlags{DLQ: s == deadLetters, TransferDLQ: s == transferDeadLetters}.options()
}

// stateJSON is a session's state. With neither form of it, there is none.
type stateJSON struct {
	Session string  `json:"session"`
	State   *string `json:"state,omitzero"`
	Base64  []byte  `json:"state_base64,omitzero"`
}

func viewState(session string, state []byte) *stateJSON {
	if state != nil && utf8.Valid(state) {
		return &stateJSON{Session: session, State: new(string(state))}
	}
	return &stateJSON{Session: session, Base64: state}
}

// stateLine is the other kind of line that an export has, besides [messageJSON].
type stateLine struct {
	SessionState *stateJSON `json:"session_state"`
	Subscription string     `json:"subscription,omitzero"`
}

// A place is where in an entity a line belongs. Session state has no subqueue.
type place struct {
	subscription string
	subqueue     subqueue
}

// An exported line has a message, or else a session's state.
type exported struct {
	place
	number  int
	message *client.Stored
	session string
	state   []byte
}

func (l textLine) decodeExported() (exported, error) {
	if l.fault != nil {
		return exported{}, l.fault
	}
	var j struct {
		messageJSON
		SessionState *stateJSON `json:"session_state"`
	}
	err := decodeObject(l.text, &j)
	e := exported{place: place{subscription: j.Subscription}, number: l.number}
	switch {
	case err != nil:
	case j.SessionState != nil:
		if err = decodeObject(l.text, &stateLine{}); err != nil {
			return e, errors.New("a line with session_state cannot be a message too")
		}
		e.session = j.SessionState.Session
		e.state, err = j.SessionState.bytes()
	default:
		if e.subqueue, err = j.place(); err == nil {
			e.message, err = j.stored()
		}
	}
	return e, err
}

func (j *stateJSON) bytes() ([]byte, error) {
	if (j.State == nil) == (j.Base64 == nil) {
		return nil, errors.New("session_state needs either state or state_base64")
	}
	if j.State != nil {
		return []byte(*j.State), nil
	}
	return j.Base64, nil
}

func (j *messageJSON) place() (subqueue, error) {
	switch name := subqueue(strings.ToLower(string(j.Subqueue))); {
	case name == mainQueue || name == deadLetters || name == transferDeadLetters:
		return name, nil
	case name != "":
		return "", fmt.Errorf("subqueue: %.40q is none of %s, %s and %s", name, mainQueue, deadLetters, transferDeadLetters)
	case j.DeadLetterReason != "":
		return "", fmt.Errorf(`it has a dead_letter_reason and no subqueue; add "subqueue":%q, or %q to have it delivered`, deadLetters, mainQueue)
	}
	return mainQueue, nil
}

// stored is the reverse of [viewMessage].
func (j *messageJSON) stored() (*client.Stored, error) {
	m, err := j.message()
	if err != nil {
		return nil, err
	}
	implied := client.StateActive
	if m.ScheduledAt.After(time.Now()) {
		implied = client.StateScheduled
	}
	state, known := api.MessageState_value["MESSAGE_STATE_"+strings.ToUpper(cmp.Or(j.State, formatState(implied)))]
	if !known {
		return nil, fmt.Errorf("state: %.40q is none of active, deferred, scheduled and retrying", j.State)
	}
	return &client.Stored{
		Message: *m, Sequence: j.Sequence, DeliveryCount: int(j.DeliveryCount), State: client.State(state), DueAt: time.Time(j.DueAt),
		DeadLetterSource: j.DeadLetterSource, DeadLetterReason: j.DeadLetterReason, DeadLetterDescription: j.DeadLetterDescription,
		DeadLetteredAt: time.Time(j.DeadLetteredAt), EnqueuedSequence: j.EnqueuedSequence,
	}, nil
}

// A tally counts the lines that were exported or imported.
type tally struct {
	Messages      int `json:"messages"`
	DeadLetters   int `json:"dead_letters"`
	SessionStates int `json:"session_states"`
}

func (t *tally) add(from subqueue, n int) {
	switch from {
	case "":
		t.SessionStates += n
	case mainQueue:
		t.Messages += n
	default:
		t.DeadLetters += n
	}
}

func (t tally) String() string {
	return fmt.Sprintf("%s, %s and %s", plural(t.Messages, "message"), plural(t.DeadLetters, "dead letter"), plural(t.SessionStates, "session state"))
}
