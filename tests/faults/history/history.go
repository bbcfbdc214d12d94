// Package history is the record of a run: all that the workloads and the rig did and saw.
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Kind is what an [Op] is.
type Kind string

// The kinds. The first are on a message.
const (
	Send       Kind = "send"
	Cancel     Kind = "cancel"
	Deliver    Kind = "deliver"
	Complete   Kind = "complete"
	DeadLetter Kind = "dead-letter"
	Abandon    Kind = "abandon"

	Accept     Kind = "accept"
	ReadState  Kind = "read-state"
	WriteState Kind = "write-state"

	Resize  Kind = "resize"
	Move    Kind = "move"
	Redrive Kind = "redrive"
	// Count reads the counter of an entity that nobody receives from. Census compares an idle one's with its listing.
	Count  Kind = "count"
	Census Kind = "census"

	Fault Kind = "fault"
	// Damage is done to a replica by the rig, and a Complaint is a node's saying that it has found some.
	Damage    Kind = "damage"
	Complaint Kind = "complaint"
	Crash     Kind = "crash"
	// A Wait is for something that must happen once the faults are healed.
	Wait Kind = "wait"
	// Replica is what one stopped node holds of one store.
	Replica Kind = "replica"
	// Drained says that every message that was left has been received.
	Drained Kind = "drained"
)

// An Outcome is what the caller was told.
type Outcome string

// The outcomes. A call that Failed surely had no effect.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"
	Unknown Outcome = "unknown"
)

// An Op took effect, if at all, between its start and its end. It sets only the fields that its kind has.
type Op struct {
	Kind       Kind
	Start, End time.Duration
	Outcome    Outcome
	Code       string `json:",omitzero"`
	Error      string `json:",omitzero"`
	// Obstacle is the last thing that held a wait up.
	Obstacle string `json:",omitzero"`

	Entity string `json:",omitzero"`
	// To is where a send must be delivered.
	To []string `json:",omitzero"`
	ID string   `json:",omitzero"`
	// Key is a partition key or session id, and Index rises with its sender's sends.
	Key      string `json:",omitzero"`
	Index    int    `json:",omitzero"`
	Checksum uint32 `json:",omitzero"`
	// Sequence is set on a send only if the message is to be delivered under that number.
	Sequence  uint64        `json:",omitzero"`
	Duplicate bool          `json:",omitzero"`
	Due       time.Duration `json:",omitzero"`
	// Lock names one delivery, Holder one acceptance of a session, and Transaction one commit.
	Lock        int64  `json:",omitzero"`
	Holder      int64  `json:",omitzero"`
	Transaction int64  `json:",omitzero"`
	State       string `json:",omitzero"`

	Counted uint64 `json:",omitzero"`
	Listed  uint64 `json:",omitzero"`
	Bytes   uint64 `json:",omitzero"`

	// Name is that of a fault, or of what was waited for.
	Name    string `json:",omitzero"`
	Node    string `json:",omitzero"`
	Store   string `json:",omitzero"`
	Applied uint64 `json:",omitzero"`
	Digest  uint64 `json:",omitzero"`
}

// ClockForward names the fault after which a scheduled message may come early.
const ClockForward = "clock-forward"

func (op Op) String() string {
	encoded, _ := json.Marshal(op) // it has only plain fields
	return string(encoded)
}

// Terms are what is promised of the messages that one queue or subscription delivers.
type Terms struct {
	// Keyless messages may be stored twice, but not on one fragment.
	Keyless bool
	// Stored says that each key is stored in order, and Handled that it keeps that order through redeliveries.
	Stored, Handled bool
	// Stateful entities have session state, which counts toward their size.
	Stateful bool
}

// A History is a run's ops, in the order in which they ended.
type History struct {
	Terms map[string]Terms
	// Bound is how long a [Wait] may take.
	Bound time.Duration
	Ops   []Op
}

// Of returns the ops of some kinds.
func (h History) Of(kinds ...Kind) (ops []Op) {
	for _, op := range h.Ops {
		if slices.Contains(kinds, op.Kind) {
			ops = append(ops, op)
		}
	}
	return ops
}

// Save writes the ops, one on each line.
func (h History) Save(path string) error {
	var lines strings.Builder
	for _, op := range h.Ops {
		fmt.Fprintln(&lines, op)
	}
	return os.WriteFile(path, []byte(lines.String()), 0o600)
}

// A Recorder gathers ops from many goroutines.
type Recorder struct {
	began time.Time
	mu    sync.Mutex
	ops   []Op
}

// NewRecorder begins a history, whose times count from now.
func NewRecorder() *Recorder { return &Recorder{began: time.Now()} }

// Now is the history's time.
func (r *Recorder) Now() time.Duration { return time.Since(r.began) }

// Add records an op that has just ended. Unless the op has an outcome, any error is a sure failure.
func (r *Recorder) Add(op Op, errs ...error) {
	err := errors.Join(errs...)
	if err != nil {
		op.Error = err.Error()
	}
	switch {
	case op.Outcome != "":
	case err != nil:
		op.Outcome = Failed
	default:
		op.Outcome = OK
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	op.End = r.Now()
	r.ops = append(r.ops, op)
}

// Ops returns what has been recorded so far.
func (r *Recorder) Ops() []Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ops)
}

// AzureRetryDelay is less than Azure's SDK waits before it makes a call again.
const AzureRetryDelay = 25 * time.Millisecond
