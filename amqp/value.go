package amqp

import (
	"iter"
	"math"
	"slices"
	"time"
)

// A Value is one well-formed encoded value, from [Cut] or an [Encoder]. An empty one is null.
// What its methods return shares its bytes, but for strings.
type Value []byte

// Type is the value's type.
func (v Value) Type() Type {
	if len(v) == 0 {
		return Null
	}
	return types[v[0]]
}

// IsNull reports whether the value is null or absent.
func (v Value) IsNull() bool { return v.Type() == Null }

// Bytes is the content of a binary, string, symbol, UUID or decimal, and nil for any other.
func (v Value) Bytes() []byte {
	switch v.Type() {
	case Binary, String, Symbol, UUID, Decimal:
		return v.content()
	}
	return nil
}

func (v Value) content() []byte {
	content, _, _ := split(v[0], v[1:])
	return content
}

func (v Value) bits() (n uint64) {
	for _, b := range v[1:] {
		n = n<<8 | uint64(b)
	}
	return n
}

// IsText reports whether the value is a string or a symbol.
func (v Value) IsText() bool { return v.Type() == String || v.Type() == Symbol }

// Text is a string or symbol, and empty for any other.
func (v Value) Text() string {
	if !v.IsText() {
		return ""
	}
	return string(v.content())
}

// Is reports whether the value is this string or symbol.
func (v Value) Is(text string) bool { return v.IsText() && string(v.content()) == text }

// True reports whether the value is the boolean true.
func (v Value) True() bool { return v.Type() == Boolean && (v[0] == codeTrue || v.bits() == 1) }

// Uint reads an integer of any type that is not negative.
func (v Value) Uint() (n uint64, ok bool) {
	switch v.Type() {
	case Ubyte, Ushort, Uint, Ulong:
		return v.bits(), true
	}
	signed, ok := v.Int()
	return uint64(signed), ok && signed >= 0
}

// Int reads an integer of any type that fits.
func (v Value) Int() (n int64, ok bool) {
	switch v.Type() {
	case Ubyte, Ushort, Uint, Ulong:
		return int64(v.bits()), v.bits() <= math.MaxInt64
	case Byte, Short, Int, Long:
		unused := 64 - 8*len(v[1:])
		return int64(v.bits()) << unused >> unused, true
	}
	return 0, false
}

// Float reads a float.
func (v Value) Float() (f float32, ok bool) {
	if v.Type() != Float {
		return 0, false
	}
	return math.Float32frombits(uint32(v.bits())), true
}

// Double reads a double.
func (v Value) Double() (f float64, ok bool) {
	if v.Type() != Double {
		return 0, false
	}
	return math.Float64frombits(v.bits()), true
}

// Char reads a char.
func (v Value) Char() (c rune, ok bool) {
	if v.Type() != Char {
		return 0, false
	}
	return rune(v.bits()), true
}

// Time reads a timestamp.
func (v Value) Time() (t time.Time, ok bool) {
	if v.Type() != Timestamp {
		return time.Time{}, false
	}
	return time.UnixMilli(int64(v.bits())), true
}

// Described takes a described value apart. Any other is returned as it is, with a null descriptor.
func (v Value) Described() (descriptor, inner Value) {
	if v.Type() != Described {
		return nil, v
	}
	return next(v[1:])
}

// items returns the encoded items of a list, map or array.
func (v Value) items() (count uint64, items []byte) {
	if len(v) > 0 && v[0] >= codeList {
		count, items, _ = cutNumber(v[0], v.content())
	}
	return count, items
}

// Len counts the items of a list or array, or the keys and values of a map.
func (v Value) Len() int {
	count, _ := v.items()
	return int(count)
}

// ItemType is the type of an array's items. It fails for an empty one that does not say.
func (v Value) ItemType() (_ Type, ok bool) {
	if _, items := v.items(); v.Type() == Array && len(items) > 0 {
		return types[items[0]], true
	}
	return invalid, false
}

// Items yields the items of a list or array.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		count, items := v.items()
		if v.Type() == List {
			var item Value
			for len(items) > 0 {
				if item, items = next(items); !yield(item) {
					return
				}
			}
		} else if v.Type() == Array && count > 0 {
			code, data := cutConstructor(items)
			constructor := items[:len(items)-len(data)]
			for range count {
				_, rest, _ := split(code, data)
				if !yield(slices.Concat(constructor, data[:len(data)-len(rest)])) {
					return
				}
				data = rest
			}
		}
	}
}

// Fields puts the first items of a list in place, and leaves the other places as they are.
func (v Value) Fields(into []Value) {
	if v.Type() == List {
		_, items := v.items()
		for i := 0; i < len(into) && len(items) > 0; i++ {
			into[i], items = next(items)
		}
	}
}

// Pairs yields the keys and values of a map.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		var key, value Value
		for _, items := v.items(); v.Type() == Map && len(items) > 0; {
			key, items = next(items)
			if value, items = next(items); !yield(key, value) {
				return
			}
		}
	}
}

// Get finds the value of a map's key, be that a string or a symbol. It is empty if there is none.
func (v Value) Get(key string) Value {
	for k, value := range v.Pairs() {
		if k.Is(key) {
			return value
		}
	}
	return nil
}
