package amqp

import (
	"cmp"
	"math"
)

// A Descriptor is the number of a described type.
type Descriptor uint64

const (
	descOpen Descriptor = 0x10 + iota
	descBegin
	descAttach
	descFlow
	descTransfer
	descDisposition
	descDetach
	descEnd
	descClose
)

const (
	descError          Descriptor = 0x1d
	descReceived       Descriptor = 0x23
	descSource         Descriptor = 0x28
	descTarget         Descriptor = 0x29
	descCoordinator    Descriptor = 0x30
	descDeclare        Descriptor = 0x31
	descDischarge      Descriptor = 0x32
	descTransactional  Descriptor = 0x34
	descSASLMechanisms Descriptor = 0x40
	descSASLInit       Descriptor = 0x41
	descSASLOutcome    Descriptor = 0x44
)

// descriptorNames has the symbols that a peer may use in place of the numbers.
var descriptorNames = map[string]Descriptor{
	"amqp:open:list": descOpen, "amqp:begin:list": descBegin, "amqp:attach:list": descAttach, "amqp:flow:list": descFlow,
	"amqp:transfer:list": descTransfer, "amqp:disposition:list": descDisposition, "amqp:detach:list": descDetach,
	"amqp:end:list": descEnd, "amqp:close:list": descClose, "amqp:error:list": descError, "amqp:received:list": descReceived,
	"amqp:accepted:list": Descriptor(Accepted), "amqp:rejected:list": Descriptor(Rejected),
	"amqp:released:list": Descriptor(Released), "amqp:modified:list": Descriptor(Modified),
	"amqp:source:list": descSource, "amqp:target:list": descTarget, "amqp:coordinator:list": descCoordinator,
	"amqp:declare:list": descDeclare, "amqp:discharge:list": descDischarge, "amqp:transactional-state:list": descTransactional,
	"amqp:sasl-init:list": descSASLInit, "amqp:header:list": SectionHeader,
	"amqp:delivery-annotations:map": SectionDeliveryAnnotations, "amqp:message-annotations:map": SectionAnnotations,
	"amqp:properties:list": SectionProperties, "amqp:application-properties:map": SectionApplicationProperties,
	"amqp:data:binary": SectionData, "amqp:amqp-sequence:list": SectionSequence, "amqp:amqp-value:*": SectionValue,
	"amqp:footer:map": SectionFooter,
}

// Descriptor takes apart a value whose descriptor is a number or a standard name. It is 0 for any other.
func (v Value) Descriptor() (_ Descriptor, inner Value) {
	descriptor, inner := v.Described()
	if code, ok := descriptor.Uint(); ok {
		return Descriptor(code), inner
	}
	return descriptorNames[string(descriptor.Bytes())], inner
}

// A composite reads the fields of a described list, and remembers the first that is wrong.
type composite struct {
	code   Descriptor
	fields [14]Value
	err    error
}

func (c *composite) parse(v Value) {
	*c = composite{}
	var list Value
	if c.code, list = v.Descriptor(); list.Type() != List {
		c.fail(Errorf(DecodeError, "type %#x is not a list", c.code))
	}
	list.Fields(c.fields[:])
}

func (c *composite) fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *composite) check(i int, ok bool) {
	if !ok {
		c.fail(Errorf(InvalidField, "field %d of type %#x is missing or has the wrong type", i, c.code))
	}
}

func (c *composite) has(i int) bool { return !c.fields[i].IsNull() }

// uint reads a field that is mandatory.
func (c *composite) uint(i int) uint32 {
	n, ok := c.fields[i].Uint()
	c.check(i, ok && n <= math.MaxUint32)
	return uint32(n)
}

func (c *composite) uintOr(i int, fallback uint32) uint32 {
	if !c.has(i) {
		return fallback
	}
	return c.uint(i)
}

// optional reads a field that is null or of one type.
func (c *composite) optional(i int, t Type) Value {
	c.check(i, !c.has(i) || c.fields[i].Type() == t)
	return c.fields[i]
}

func (c *composite) bool(i int) bool { return c.optional(i, Boolean).True() }
