package amqp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// A Condition names a kind of error.
type Condition string

// The standard conditions.
const (
	InternalError         Condition = "amqp:internal-error"
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"
	ConnectionForced      Condition = "amqp:connection:forced"
	FramingError          Condition = "amqp:connection:framing-error"
	HandleInUse           Condition = "amqp:session:handle-in-use"
	UnattachedHandle      Condition = "amqp:session:unattached-handle"
	DetachForced          Condition = "amqp:link:detach-forced"
	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"
	UnknownTransaction    Condition = "amqp:transaction:unknown-id"
	TransactionRollback   Condition = "amqp:transaction:rollback"
)

// An Error is why a delivery, link or connection failed.
type Error struct {
	Condition   Condition
	Description string
	// Info is a map.
	Info Value
}

// Errorf makes an error.
func Errorf(condition Condition, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return string(e.Condition) + ": " + e.Description }

// asError is nil for an error that the peer need not be told of.
func asError(err error) *Error {
	e, _ := errors.AsType[*Error](err)
	return e
}

// error reads a field that is an error, and copies it.
func (c *composite) error(i int) *Error {
	if !c.has(i) {
		return nil
	}
	var f composite
	f.parse(c.fields[i])
	e := &Error{Condition(f.fields[0].Text()), f.fields[1].Text(), bytes.Clone(f.optional(2, Map))}
	c.check(i, f.code == descError && f.err == nil)
	return e
}

// error writes an error, with no more of its description than fits a peer's frames.
func (e *Encoder) error(err *Error, frameBytes int) {
	if err == nil {
		e.Null()
		return
	}
	e.Composite(descError, func() {
		e.Symbol(string(err.Condition))
		e.String(strings.ToValidUTF8(err.Description[:min(len(err.Description), frameBytes/2)], "?"))
		e.Value(err.Info)
	})
}
