// Package wire checks and decodes an encoded [api.Message]. Decoding its properties into
// a map costs more than all else that a broker does with it, so only those wanted are.
package wire

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/busd/busd/api"
)

// The numbers of a message's properties, and of the name in each one's entry.
const propertiesNumber, nameNumber = 11, 1

// Wanted chooses properties by name. It must not keep the name.
type Wanted func(name []byte) bool

// All wants every property. It is nil, which spares reading their names twice.
var All Wanted

// None wants no property.
func None([]byte) bool { return false }

// Decode replaces m, whose strings and bytes then lie in encoded.
func Decode(encoded []byte, m *api.Message, wanted Wanted) error {
	m.Reset()
	// Protobuf lets the stretches between the unwanted properties be decoded one after another.
	for rest := encoded; wanted != nil && len(rest) > 0; {
		var f field
		if err := f.read(rest); err != nil {
			return err
		}
		if f.number == propertiesNumber && f.wireType == protowire.BytesType && !wanted(nameOf(f.content)) {
			if err := m.UnmarshalVTUnsafe(encoded[:len(encoded)-len(rest)]); err != nil {
				return err
			}
			encoded = rest[f.size:]
		}
		rest = rest[f.size:]
	}
	return m.UnmarshalVTUnsafe(encoded)
}

type field struct {
	number   protowire.Number
	wireType protowire.Type
	// size includes the tag. content is nil unless the field has a length.
	size    int
	content []byte
}

// read takes the first field of some.
func (f *field) read(encoded []byte) error {
	var tagSize, size int
	if f.number, f.wireType, tagSize = protowire.ConsumeTag(encoded); tagSize < 0 {
		return protowire.ParseError(tagSize)
	}
	if f.wireType == protowire.BytesType {
		f.content, size = protowire.ConsumeBytes(encoded[tagSize:])
	} else {
		f.content, size = nil, protowire.ConsumeFieldValue(f.number, f.wireType, encoded[tagSize:])
	}
	if size < 0 {
		return protowire.ParseError(size)
	}
	f.size = tagSize + size
	return nil
}

// nameOf gives the name in a property's entry. If there are several, the last counts.
func nameOf(entry []byte) (name []byte) {
	var f field
	for ; len(entry) > 0 && f.read(entry) == nil; entry = entry[f.size:] {
		if f.number == nameNumber {
			name = f.content
		}
	}
	return name
}
