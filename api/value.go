package api

import (
	"math"
	"unicode/utf8"
)

// Valid reports whether a value fits its type, and so may be put in a message.
func (v *Value) Valid() bool {
	switch kind := v.GetKind().(type) {
	case *Value_Text:
		return utf8.ValidString(kind.Text)
	case *Value_Uri:
		return utf8.ValidString(kind.Uri)
	case *Value_Int8:
		return math.MinInt8 <= kind.Int8 && kind.Int8 <= math.MaxInt8
	case *Value_Int16:
		return math.MinInt16 <= kind.Int16 && kind.Int16 <= math.MaxInt16
	case *Value_Uint8:
		return kind.Uint8 <= math.MaxUint8
	case *Value_Uint16:
		return kind.Uint16 <= math.MaxUint16
	case *Value_Char:
		return utf8.ValidRune(rune(kind.Char))
	case *Value_Uuid:
		return len(kind.Uuid) == 16
	case *Value_Decimal:
		return len(kind.Decimal) == 4 || len(kind.Decimal) == 8 || len(kind.Decimal) == 16
	case *Value_Timestamp:
		return kind.Timestamp.IsValid()
	case *Value_Duration:
		return kind.Duration.IsValid()
	default:
		return true
	}
}
