package azure

import "github.com/busd/busd/amqp"

const (
	// goMaxItems is the most that the Go SDK takes in a list, map or array.
	goMaxItems = 1 << 16
	// It takes a descriptor in this range for one of the protocol's own.
	firstProtocolType, lastProtocolType = 0x10, uint64(amqp.SectionFooter)
)

// goDecodes reports whether the Go SDK can decode a value. At any other it drops its link.
func goDecodes(v amqp.Value) bool {
	if v.Len() > goMaxItems {
		return false
	}
	switch v.Type() {
	case amqp.Char, amqp.Decimal:
		return false
	case amqp.Described:
		descriptor, inner := v.Described()
		code, isNumber := descriptor.Uint()
		return (!isNumber || code < firstProtocolType || code > lastProtocolType) && goDecodes(descriptor) && goDecodes(inner)
	case amqp.Map:
		for key, value := range v.Pairs() {
			switch key.Type() {
			case amqp.Binary, amqp.List, amqp.Map, amqp.Array, amqp.Described: // Go cannot hash these
				return false
			}
			if !goDecodes(key) || !goDecodes(value) {
				return false
			}
		}
	case amqp.Array:
		return goDecodesArray(v)
	case amqp.List:
		for item := range v.Items() {
			if !goDecodes(item) {
				return false
			}
		}
	}
	return true
}

func goDecodesArray(v amqp.Value) bool {
	itemType, ok := v.ItemType()
	switch itemType {
	case amqp.Null, amqp.Char, amqp.Decimal, amqp.List, amqp.Array, amqp.Described:
		return false
	}
	for item := range v.Items() {
		if len(item) == 1 || !goDecodes(item) { // it wants a byte for each item, beside the constructor
			return false
		}
		if itemType != amqp.Map {
			break
		}
	}
	return ok
}

// annotationsForGo replaces each value that the Go SDK cannot decode with the bytes of its encoding.
func annotationsForGo(annotations amqp.Value) amqp.Value {
	if goDecodes(annotations) {
		return annotations
	}
	return amqp.Encode(func(e *amqp.Encoder) {
		e.Map(func() {
			for key, v := range annotations.Pairs() {
				if e.Value(key); goDecodes(v) {
					e.Value(v)
				} else {
					e.Binary(v)
				}
			}
		})
	})
}

func goDecodesBody(body amqp.Body) bool {
	for _, content := range body.Sections() {
		if !goDecodes(content) {
			return false
		}
	}
	return true
}
