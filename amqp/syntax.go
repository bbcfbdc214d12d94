package amqp

import (
	"encoding/binary"
	"unicode/utf8"
)

// MaxDepth bounds how deeply lists, maps, arrays and described values nest.
const MaxDepth = 64

// maxEmptyItems bounds an array whose items take no bytes, which its size does not.
const maxEmptyItems = 255

// A Type is one of AMQP's primitive types, or Described.
type Type uint8

// The types.
const (
	invalid Type = iota
	Described
	Null
	Boolean
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
)

// Format codes. The high four bits give the width of what follows, and a code
// with a one-byte size has its four-byte twin wider above it.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBoolean    = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary     = 0xa0
	codeString     = 0xa1
	codeSymbol     = 0xa3
	codeList       = 0xc0
	codeMap        = 0xc1
	codeArray      = 0xe0
	wider          = 0x10
)

var types = [256]Type{
	codeDescribed: Described, codeNull: Null, codeTrue: Boolean, codeFalse: Boolean, codeBoolean: Boolean,
	codeUbyte: Ubyte, codeUshort: Ushort, codeUint0: Uint, codeSmallUint: Uint, codeUint: Uint,
	codeUlong0: Ulong, codeSmallUlong: Ulong, codeUlong: Ulong,
	codeByte: Byte, codeShort: Short, codeSmallInt: Int, codeInt: Int, codeSmallLong: Long, codeLong: Long,
	codeFloat: Float, codeDouble: Double, codeDecimal32: Decimal, codeDecimal64: Decimal, codeDecimal128: Decimal,
	codeChar: Char, codeTimestamp: Timestamp, codeUUID: UUID,
	codeBinary: Binary, codeBinary + wider: Binary, codeString: String, codeString + wider: String,
	codeSymbol: Symbol, codeSymbol + wider: Symbol,
	codeList0: List, codeList: List, codeList + wider: List, codeMap: Map, codeMap + wider: Map,
	codeArray: Array, codeArray + wider: Array,
}

// widths gives, by a code's high four bits, the width of its data or, from 0xa on, of its size.
var widths = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

var errShort = Errorf(DecodeError, "a value is cut short")

// Cut checks the value that b begins with, and returns it and the rest.
func Cut(b []byte) (v Value, rest []byte, err error) {
	if rest, err = checkValue(b, MaxDepth); err != nil {
		return nil, nil, err
	}
	end := len(b) - len(rest)
	return b[:end:end], rest, nil
}

func checkValue(b []byte, depth int) (rest []byte, err error) {
	code, b, depth, err := checkConstructor(b, depth)
	if err != nil {
		return nil, err
	}
	return checkData(code, b, depth)
}

func checkConstructor(b []byte, depth int) (code byte, rest []byte, depthLeft int, err error) {
	for ; ; depth-- {
		switch {
		case depth < 0:
			return 0, nil, 0, Errorf(DecodeError, "values are nested too deeply, limit is %d", MaxDepth)
		case len(b) == 0:
			return 0, nil, 0, errShort
		case types[b[0]] == invalid:
			return 0, nil, 0, Errorf(DecodeError, "there is no format code %#02x", b[0])
		case b[0] != codeDescribed:
			return b[0], b[1:], depth, nil
		}
		if b, err = checkValue(b[1:], depth-1); err != nil {
			return 0, nil, 0, err
		}
	}
}

func checkData(code byte, b []byte, depth int) (rest []byte, err error) {
	content, rest, ok := split(code, b)
	switch t := types[code]; {
	case !ok:
		err = errShort
	case (t == String || t == Symbol) && !utf8.Valid(content):
		err = Errorf(DecodeError, "the text %.40q is not valid UTF-8", content)
	case code == codeBoolean && content[0] > 1:
		err = Errorf(DecodeError, "a boolean is %d", content[0])
	case code >= codeList:
		err = checkItems(code, content, depth-1)
	}
	return rest, err
}

func checkItems(code byte, content []byte, depth int) (err error) {
	count, items, ok := cutNumber(code, content)
	switch {
	case !ok:
		return errShort
	case types[code] == Map && count%2 != 0:
		return Errorf(DecodeError, "a map has a key without a value")
	case types[code] != Array:
		for ; count > 0 && err == nil; count-- {
			items, err = checkValue(items, depth)
		}
	case count > 0 || len(items) > 0: // some peers give an empty array no constructor
		if code, items, depth, err = checkConstructor(items, depth); err == nil && widths[code>>4] == 0 && count > maxEmptyItems {
			return Errorf(DecodeError, "an array has %d empty items, limit is %d", count, maxEmptyItems)
		}
		for ; count > 0 && err == nil; count-- {
			items, err = checkData(code, items, depth)
		}
	}
	if err == nil && len(items) > 0 {
		return Errorf(DecodeError, "the size of a list, map or array is more than that of its items")
	}
	return err
}

// split finds the content of the data that follows a format code.
func split(code byte, b []byte) (content, rest []byte, ok bool) {
	size, ok := uint64(widths[code>>4]), true
	if code >= codeBinary {
		size, b, ok = cutNumber(code, b)
	}
	if !ok || size > uint64(len(b)) {
		return nil, nil, false
	}
	return b[:size:size], b[size:], true
}

// cutNumber reads a size or a count.
func cutNumber(code byte, b []byte) (n uint64, rest []byte, ok bool) {
	switch width := widths[code>>4]; {
	case len(b) < width:
		return 0, nil, false
	case width == 1:
		return uint64(b[0]), b[1:], true
	default:
		return uint64(binary.BigEndian.Uint32(b)), b[4:], true
	}
}

// cutConstructor and next are for bytes that have been checked.
func cutConstructor(b []byte) (code byte, rest []byte) {
	for b[0] == codeDescribed {
		_, b = next(b[1:])
	}
	return b[0], b[1:]
}

func next(b []byte) (v Value, rest []byte) {
	_, rest, _ = split(cutConstructor(b))
	end := len(b) - len(rest)
	return b[:end:end], rest
}
