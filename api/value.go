package api

import (
	"math"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A Scalar is a Go type that a property can have.
type Scalar interface {
	string | bool | int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | []byte | time.Time | time.Duration
}

// ValueOf makes a property's value. An int becomes an int64.
func ValueOf[T Scalar](v T) *Value {
	value := &Value{}
	switch v := any(v).(type) {
	case string:
		value.Kind = &Value_Text{Text: v}
	case bool:
		value.Kind = &Value_Bool{Bool: v}
	case int:
		value.Kind = &Value_Int64{Int64: int64(v)}
	case int8:
		value.Kind = &Value_Int8{Int8: int32(v)}
	case int16:
		value.Kind = &Value_Int16{Int16: int32(v)}
	case int32:
		value.Kind = &Value_Int32{Int32: v}
	case int64:
		value.Kind = &Value_Int64{Int64: v}
	case uint8:
		value.Kind = &Value_Uint8{Uint8: uint32(v)}
	case uint16:
		value.Kind = &Value_Uint16{Uint16: uint32(v)}
	case uint32:
		value.Kind = &Value_Uint32{Uint32: v}
	case uint64:
		value.Kind = &Value_Uint64{Uint64: v}
	case float32:
		value.Kind = &Value_Float{Float: v}
	case float64:
		value.Kind = &Value_Double{Double: v}
	case []byte:
		value.Kind = &Value_Binary{Binary: v}
	case time.Time:
		value.Kind = &Value_Timestamp{Timestamp: timestamppb.New(v)}
	case time.Duration:
		value.Kind = &Value_Duration{Duration: durationpb.New(v)}
	}
	return value
}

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
