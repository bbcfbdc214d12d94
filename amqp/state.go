package amqp

import "bytes"

// An Outcome is how a delivery ends. It is 0 while there is none.
type Outcome Descriptor

// The outcomes.
const (
	Accepted Outcome = 0x24
	Rejected Outcome = 0x25
	Released Outcome = 0x26
	Modified Outcome = 0x27
	// Declared answers a request for a transaction, and gives its id.
	Declared Outcome = 0x33
)

// A State is a delivery's outcome, and the transaction on which that depends.
type State struct {
	Outcome Outcome
	// Transaction is the id of one, or empty.
	Transaction string
	// Error may be set when the outcome is Rejected.
	Error *Error
	// UndeliverableHere and Annotations may be set when it is Modified.
	UndeliverableHere bool
	Annotations       Value
}

// state reads a field that is a delivery's state, and copies it.
func (c *composite) state(i int) (s State) {
	if !c.has(i) {
		return s
	}
	var f composite
	if f.parse(c.fields[i]); f.code == descTransactional {
		s.Transaction = string(f.fields[0].Bytes())
		if c.check(i, s.Transaction != ""); !f.has(1) {
			return s
		}
		f.parse(f.fields[1])
	}
	switch s.Outcome = Outcome(f.code); s.Outcome {
	case Accepted, Released:
	case Rejected:
		s.Error = f.error(0)
	case Modified:
		s.UndeliverableHere, s.Annotations = f.bool(1), bytes.Clone(f.optional(2, Map))
	default:
		s.Outcome = 0
		c.check(i, f.code == descReceived)
	}
	c.fail(f.err)
	return s
}

func (e *Encoder) state(s State, frameBytes int) {
	if id := s.Transaction; id != "" && s.Outcome != Declared {
		s.Transaction = ""
		e.Composite(descTransactional, func() {
			variable(e, codeBinary, id)
			e.state(s, frameBytes)
		})
		return
	}
	e.Composite(Descriptor(s.Outcome), func() {
		switch s.Outcome {
		case Rejected:
			e.error(s.Error, frameBytes)
		case Modified:
			e.Bool(false)
			e.Bool(s.UndeliverableHere)
			e.Value(s.Annotations)
		case Declared:
			variable(e, codeBinary, s.Transaction)
		}
	})
}

func (s *State) equal(other *State) bool {
	return s.Outcome == other.Outcome && s.Transaction == other.Transaction && s.Error == other.Error &&
		s.UndeliverableHere == other.UndeliverableHere && bytes.Equal(s.Annotations, other.Annotations)
}

// A Control is a message to a transaction coordinator.
type Control struct {
	// Discharge is the transaction to end, or empty to declare one.
	Discharge string
	// Fail rolls it back.
	Fail bool
}

// ParseControl reads a message that was sent to a coordinator.
func ParseControl(payload []byte) (Control, error) {
	var m Message
	if err := m.Parse(payload); err != nil {
		return Control{}, err
	}
	var f composite
	switch f.parse(m.Value()); {
	case f.code == descDeclare && f.has(0):
		return Control{}, Errorf(NotImplemented, "distributed transactions are not supported")
	case f.code == descDeclare:
		return Control{}, f.err
	case f.code == descDischarge:
		control := Control{Discharge: string(f.fields[0].Bytes()), Fail: f.bool(1)}
		f.check(0, control.Discharge != "")
		return control, f.err
	}
	return Control{}, Errorf(DecodeError, "a coordinator takes only declare and discharge")
}
