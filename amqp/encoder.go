package amqp

import (
	"encoding/binary"
	"math"
	"time"
)

// An Encoder appends values to a buffer. Each method writes one value, but for
// Describe and DescribeAs, which begin the next.
type Encoder struct {
	Buffer []byte
	// count is the values so far in the innermost list or map.
	count uint32
}

// Encode returns the value that write writes.
func Encode(write func(*Encoder)) Value {
	var e Encoder
	write(&e)
	return e.Buffer
}

// fixed writes a value of the width that its code has.
func (e *Encoder) fixed(code byte, bits uint64) {
	e.count++
	var data [8]byte
	binary.BigEndian.PutUint64(data[:], bits)
	e.Buffer = append(append(e.Buffer, code), data[8-widths[code>>4]:]...)
}

func variable[T string | []byte](e *Encoder, code byte, content T) {
	e.count++
	if len(content) <= math.MaxUint8 {
		e.Buffer = append(e.Buffer, code, byte(len(content)))
	} else {
		e.Buffer = binary.BigEndian.AppendUint32(append(e.Buffer, code+wider), uint32(len(content)))
	}
	e.Buffer = append(e.Buffer, content...)
}

// Value writes a value as it is.
func (e *Encoder) Value(v Value) {
	if e.count++; len(v) == 0 {
		e.Buffer = append(e.Buffer, codeNull)
	}
	e.Buffer = append(e.Buffer, v...)
}

// Null writes null.
func (e *Encoder) Null() { e.Value(nil) }

func (e *Encoder) nulls(n int) {
	for range n {
		e.Null()
	}
}

// Bool writes a boolean.
func (e *Encoder) Bool(b bool) {
	if b {
		e.fixed(codeTrue, 0)
	} else {
		e.fixed(codeFalse, 0)
	}
}

// Ubyte writes a ubyte.
func (e *Encoder) Ubyte(n uint8) { e.fixed(codeUbyte, uint64(n)) }

// Ushort writes a ushort.
func (e *Encoder) Ushort(n uint16) { e.fixed(codeUshort, uint64(n)) }

// Uint writes a uint.
func (e *Encoder) Uint(n uint32) { e.fixed(codeUint, uint64(n)) }

// Ulong writes a ulong.
func (e *Encoder) Ulong(n uint64) { e.fixed(codeUlong, n) }

// Byte writes a byte, which is signed.
func (e *Encoder) Byte(n int8) { e.fixed(codeByte, uint64(n)) }

// Short writes a short.
func (e *Encoder) Short(n int16) { e.fixed(codeShort, uint64(n)) }

// Int writes an int.
func (e *Encoder) Int(n int32) { e.fixed(codeInt, uint64(n)) }

// Long writes a long.
func (e *Encoder) Long(n int64) { e.fixed(codeLong, uint64(n)) }

// Float writes a float.
func (e *Encoder) Float(f float32) { e.fixed(codeFloat, uint64(math.Float32bits(f))) }

// Double writes a double.
func (e *Encoder) Double(f float64) { e.fixed(codeDouble, math.Float64bits(f)) }

// Char writes a char.
func (e *Encoder) Char(c rune) { e.fixed(codeChar, uint64(c)) }

// Time writes a timestamp, which has whole milliseconds.
func (e *Encoder) Time(t time.Time) { e.fixed(codeTimestamp, uint64(t.UnixMilli())) }

// UUID writes a UUID.
func (e *Encoder) UUID(id [16]byte) {
	e.count++
	e.Buffer = append(append(e.Buffer, codeUUID), id[:]...)
}

var decimalCodes = map[int]byte{4: codeDecimal32, 8: codeDecimal64, 16: codeDecimal128}

// Decimal writes an IEEE 754 decimal, which must have 4, 8 or 16 bytes.
func (e *Encoder) Decimal(bits []byte) {
	e.count++
	e.Buffer = append(append(e.Buffer, decimalCodes[len(bits)]), bits...)
}

// Binary writes a binary.
func (e *Encoder) Binary(b []byte) { variable(e, codeBinary, b) }

// String writes a string, which must be UTF-8.
func (e *Encoder) String(s string) { variable(e, codeString, s) }

// Symbol writes a symbol.
func (e *Encoder) Symbol(s string) { variable(e, codeSymbol, s) }

// Describe gives the next value a descriptor that is a number.
func (e *Encoder) Describe(code Descriptor) {
	if code <= math.MaxUint8 {
		e.Buffer = append(e.Buffer, codeDescribed, codeSmallUlong, byte(code))
	} else {
		e.Buffer = binary.BigEndian.AppendUint64(append(e.Buffer, codeDescribed, codeUlong), uint64(code))
	}
}

// DescribeAs gives the next value any descriptor.
func (e *Encoder) DescribeAs(descriptor Value) {
	e.Buffer = append(append(e.Buffer, codeDescribed), descriptor...)
}

// List writes a list of the values that items writes.
func (e *Encoder) List(items func()) { e.compound(codeList, items) }

// Map writes a map of the keys and values that pairs writes.
func (e *Encoder) Map(pairs func()) { e.compound(codeMap, pairs) }

// Composite writes a described list.
func (e *Encoder) Composite(code Descriptor, fields func()) {
	e.Describe(code)
	e.List(fields)
}

func (e *Encoder) compound(code byte, items func()) {
	start, outer := len(e.Buffer)+1, e.count
	e.Buffer, e.count = append(e.Buffer, code+wider, 0, 0, 0, 0, 0, 0, 0, 0), 0
	items()
	binary.BigEndian.PutUint32(e.Buffer[start:], uint32(len(e.Buffer)-start-4))
	binary.BigEndian.PutUint32(e.Buffer[start+4:], e.count)
	e.count = outer + 1
}

func array[T any](e *Encoder, code byte, items []T, add func([]byte, T) []byte) {
	e.compound(codeArray, func() {
		e.Buffer, e.count = append(e.Buffer, code), uint32(len(items))
		for _, item := range items {
			e.Buffer = add(e.Buffer, item)
		}
	})
}

func appendLong(b []byte, n int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(n)) }

func appendText(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...)
}

// Longs writes an array of longs.
func (e *Encoder) Longs(items []int64) { array(e, codeLong, items, appendLong) }

// Times writes an array of timestamps.
func (e *Encoder) Times(items []time.Time) {
	array(e, codeTimestamp, items, func(b []byte, t time.Time) []byte { return appendLong(b, t.UnixMilli()) })
}

// Strings writes an array of strings.
func (e *Encoder) Strings(items []string) { array(e, codeString+wider, items, appendText) }

// Symbols writes an array of symbols.
func (e *Encoder) Symbols(items []string) { array(e, codeSymbol+wider, items, appendText) }
