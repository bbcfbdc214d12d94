package amqp

import "iter"

// The sections of a message.
const (
	SectionHeader Descriptor = 0x70 + iota
	SectionDeliveryAnnotations
	SectionAnnotations
	SectionProperties
	SectionApplicationProperties
	SectionData
	SectionSequence
	SectionValue
	SectionFooter
)

// The places of the fields in [Message.Header].
const (
	Durable = iota
	Priority
	TTL
	FirstAcquirer
	DeliveryCount
	headerFields
)

// The places of the fields in [Message.Properties].
const (
	MessageID = iota
	UserID
	To
	Subject
	ReplyTo
	CorrelationID
	ContentType
	ContentEncoding
	AbsoluteExpiryTime
	CreationTime
	GroupID
	GroupSequence
	ReplyToGroupID
	propertyFields
)

// A Message is the sections of one. It shares the bytes that it was parsed from.
type Message struct {
	Header     [headerFields]Value
	Properties [propertyFields]Value
	// Each of these is a map, or null.
	DeliveryAnnotations, Annotations, ApplicationProperties, Footer Value

	Body Body
}

// A Body is encoded sections: any number of data, any number of sequence, or one value.
type Body []byte

// Sections yields each section's kind and what it holds.
func (b Body) Sections() iter.Seq2[Descriptor, Value] {
	return func(yield func(Descriptor, Value) bool) {
		var section Value
		for len(b) > 0 {
			if section, b = next(b); !yield(section.Descriptor()) {
				return
			}
		}
	}
}

// Only returns the body's section if it has just one, and otherwise kind 0.
func (b Body) Only() (kind Descriptor, content Value) {
	if len(b) > 0 {
		if section, rest := next(b); len(rest) == 0 {
			return section.Descriptor()
		}
	}
	return 0, nil
}

// Value is the body if that is a value, and otherwise null.
func (m *Message) Value() Value {
	if kind, content := m.Body.Only(); kind == SectionValue {
		return content
	}
	return nil
}

var sectionTypes = [...]Type{List, Map, Map, List, Map, Binary, List, invalid, Map}

// Parse reads and checks a message. The sections may come in any order, as some peers send them.
func (m *Message) Parse(payload []byte) error {
	*m = Message{}
	var seen [len(sectionTypes)]bool
	var previous Descriptor
	bodyStart := -1
	for rest := payload; len(rest) > 0; {
		section, after, err := Cut(rest)
		if err != nil {
			return err
		}
		kind, content := section.Descriptor()
		index := kind - SectionHeader
		switch isBody := SectionData <= kind && kind <= SectionValue; {
		case kind < SectionHeader || kind > SectionFooter:
			return Errorf(DecodeError, "the message has a part that is not a section")
		case kind != SectionValue && content.Type() != sectionTypes[index] && !content.IsNull():
			return Errorf(DecodeError, "section %#x of the message has the wrong type", kind)
		case !isBody && seen[index] || isBody && bodyStart >= 0 && (kind != previous || kind == SectionValue):
			return Errorf(DecodeError, "section %#x of the message is repeated or out of place", kind)
		case isBody:
			if bodyStart < 0 {
				bodyStart = len(payload) - len(rest)
			}
			m.Body = payload[bodyStart : len(payload)-len(after)]
		default:
			m.set(kind, content)
		}
		seen[index], previous, rest = true, kind, after
	}
	return m.checkFields()
}

func (m *Message) set(kind Descriptor, content Value) {
	switch kind {
	case SectionHeader:
		content.Fields(m.Header[:])
	case SectionDeliveryAnnotations:
		m.DeliveryAnnotations = content
	case SectionAnnotations:
		m.Annotations = content
	case SectionProperties:
		content.Fields(m.Properties[:])
	case SectionApplicationProperties:
		m.ApplicationProperties = content
	case SectionFooter:
		m.Footer = content
	}
}

// A field is a name, and a bit for each type that it may have.
type field struct {
	name  string
	types uint32
}

const (
	textTypes = 1<<String | 1<<Symbol
	idTypes   = textTypes | 1<<Ulong | 1<<UUID | 1<<Binary
)

var (
	headerSchema = [headerFields]field{
		{"durable", 1 << Boolean}, {"priority", 1 << Ubyte}, {"ttl", 1 << Uint}, {"first-acquirer", 1 << Boolean}, {"delivery-count", 1 << Uint},
	}
	propertySchema = [propertyFields]field{
		{"message-id", idTypes}, {"user-id", 1 << Binary}, {"to", textTypes}, {"subject", textTypes}, {"reply-to", textTypes},
		{"correlation-id", idTypes}, {"content-type", textTypes}, {"content-encoding", textTypes},
		{"absolute-expiry-time", 1 << Timestamp}, {"creation-time", 1 << Timestamp},
		{"group-id", textTypes}, {"group-sequence", 1 << Uint}, {"reply-to-group-id", textTypes},
	}
)

// checkFields refuses what a receiver's decoder would, since one such message could stop it for good.
func (m *Message) checkFields() error {
	if err := checkSchema(m.Header[:], headerSchema[:]); err != nil {
		return err
	}
	for key := range m.ApplicationProperties.Pairs() {
		if !key.IsText() {
			return Errorf(DecodeError, "the name of an application property is not a string")
		}
	}
	for _, annotations := range [...]Value{m.DeliveryAnnotations, m.Annotations, m.Footer} {
		for key := range annotations.Pairs() {
			if _, isNumber := key.Uint(); !isNumber && !key.IsText() {
				return Errorf(DecodeError, "the key of an annotation is neither a symbol nor a number")
			}
		}
	}
	return checkSchema(m.Properties[:], propertySchema[:])
}

func checkSchema(values []Value, schema []field) error {
	for i, v := range values {
		if (schema[i].types|1<<Null)&(1<<v.Type()) == 0 {
			return Errorf(DecodeError, "the message's %s has the wrong type", schema[i].name)
		}
	}
	return nil
}

// Message writes those of a message's sections that hold something.
func (e *Encoder) Message(m *Message) {
	e.listSection(SectionHeader, m.Header[:])
	e.MapSection(SectionDeliveryAnnotations, m.DeliveryAnnotations)
	e.MapSection(SectionAnnotations, m.Annotations)
	e.listSection(SectionProperties, m.Properties[:])
	e.MapSection(SectionApplicationProperties, m.ApplicationProperties)
	e.Buffer = append(e.Buffer, m.Body...)
	e.MapSection(SectionFooter, m.Footer)
}

func (e *Encoder) listSection(kind Descriptor, fields []Value) {
	for _, v := range fields {
		if !v.IsNull() {
			e.Composite(kind, func() {
				for _, v := range fields {
					e.Value(v)
				}
			})
			return
		}
	}
}

// MapSection writes a section that is a map, unless that is empty.
func (e *Encoder) MapSection(kind Descriptor, pairs Value) {
	if pairs.Len() > 0 {
		e.Describe(kind)
		e.Value(pairs)
	}
}
