package api

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
)

// ValueTypeNames lists the types that [ParseValue] reads.
const ValueTypeNames = "string, bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, " +
	"float, double, char, binary, uuid, uri, timestamp, duration and decimal"

// FormatValue gives a value's type and text, from which [ParseValue] restores it exactly.
func FormatValue(value *Value) (typeName, text string) {
	switch v := value.GetKind().(type) {
	case nil:
		return "null", "null"
	case *Value_Text:
		return "string", v.Text
	case *Value_Float:
		return "float", formatFloat(float64(v.Float), uint64(math.Float32bits(v.Float)), 32)
	case *Value_Double:
		return "double", formatFloat(v.Double, math.Float64bits(v.Double), 64)
	case *Value_Char:
		return "char", string(rune(v.Char))
	case *Value_Binary:
		return "binary", base64.StdEncoding.EncodeToString(v.Binary)
	case *Value_Uuid:
		id, _ := uuid.FromBytes(v.Uuid) // the broker has checked its length
		return "uuid", id.String()
	case *Value_Timestamp:
		return "timestamp", v.Timestamp.AsTime().Format(time.RFC3339Nano)
	case *Value_Duration:
		return "duration", strings.Trim(protojson.Format(v.Duration), `"`) // it may not fit a time.Duration
	case *Value_Decimal:
		return "decimal", "0x" + hex.EncodeToString(v.Decimal)
	default:
		m := value.ProtoReflect()
		field := m.WhichOneof(m.Descriptor().Oneofs().Get(0))
		return string(field.Name()), m.Get(field).String()
	}
}

// ParseValue reads a value as people write it, given the name of its type.
func ParseValue(typeName, text string) (*Value, error) {
	var value *Value
	var ok bool
	hint := ""
	switch typeName {
	case "string":
		value, ok = ValueOf(text), true
	case "uri":
		value, ok = &Value{Kind: &Value_Uri{Uri: text}}, true
	case "bool":
		value, ok, hint = ValueOf(text == "true"), text == "true" || text == "false", "true or false"
	case "int8":
		value, ok = parseSigned[int8](text)
	case "int16":
		value, ok = parseSigned[int16](text)
	case "int32":
		value, ok = parseSigned[int32](text)
	case "int64":
		value, ok = parseSigned[int64](text)
	case "uint8":
		value, ok = parseUnsigned[uint8](text)
	case "uint16":
		value, ok = parseUnsigned[uint16](text)
	case "uint32":
		value, ok = parseUnsigned[uint32](text)
	case "uint64":
		value, ok = parseUnsigned[uint64](text)
	case "float":
		value, ok = parseFloat(text, 32, func(bits uint64) float32 { return math.Float32frombits(uint32(bits)) })
	case "double":
		value, ok = parseFloat(text, 64, math.Float64frombits)
	case "char":
		r, _ := utf8.DecodeRuneInString(text)
		value, ok, hint = &Value{Kind: &Value_Char{Char: uint32(r)}}, string(r) == text, "one character"
	case "binary":
		bytes, err := base64.StdEncoding.DecodeString(text)
		value, ok, hint = ValueOf(bytes), err == nil, "base64"
	case "uuid":
		id, err := uuid.Parse(text)
		value, ok = &Value{Kind: &Value_Uuid{Uuid: id[:]}}, err == nil
	case "timestamp":
		t, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1)) // RFC 3339 allows either
		value, hint = ValueOf(t), "one such as 2026-01-31T09:30:00Z"
		ok = err == nil && value.GetTimestamp().IsValid()
	case "duration":
		value, ok = parseDurationValue(text)
		hint = "one such as 1.5s, 5m or 7d"
	case "decimal":
		digits, prefixed := strings.CutPrefix(text, "0x")
		bytes, err := hex.DecodeString(digits)
		value, hint = &Value{Kind: &Value_Decimal{Decimal: bytes}}, "0x and the 4, 8 or 16 bytes of an IEEE 754 decimal"
		ok = prefixed && err == nil && (len(bytes) == 4 || len(bytes) == 8 || len(bytes) == 16)
	default:
		return nil, fmt.Errorf("unknown type %.40q; the types are %s", typeName, ValueTypeNames)
	}
	switch {
	case ok:
		return value, nil
	case hint != "":
		return nil, fmt.Errorf("%.130q is not a %s; write %s", text, typeName, hint)
	default:
		return nil, fmt.Errorf("%.130q does not fit the type %s", text, typeName)
	}
}

func parseSigned[T int8 | int16 | int32 | int64](text string) (*Value, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return ValueOf(T(n)), err == nil && int64(T(n)) == n
}

func parseUnsigned[T uint8 | uint16 | uint32 | uint64](text string) (*Value, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return ValueOf(T(n)), err == nil && uint64(T(n)) == n
}

// quietNaN is what "NaN" stands for, by bit size. Any other NaN is written with its bits.
var quietNaN = map[int]uint64{32: 0x7fc << 20, 64: 0x7ff8 << 48}

func formatFloat(f float64, bits uint64, bitSize int) string {
	if math.IsNaN(f) && bits != quietNaN[bitSize] {
		return fmt.Sprintf("NaN:%x", bits)
	}
	return strconv.FormatFloat(f, 'g', -1, bitSize)
}

func parseFloat[T float32 | float64](text string, bitSize int, fromBits func(uint64) T) (*Value, bool) {
	if digits, ok := strings.CutPrefix(text, "NaN:"); ok {
		bits, err := strconv.ParseUint(digits, 16, bitSize)
		return ValueOf(fromBits(bits)), err == nil && math.IsNaN(float64(fromBits(bits)))
	}
	f, err := strconv.ParseFloat(text, bitSize)
	if math.IsNaN(f) {
		return ValueOf(fromBits(quietNaN[bitSize])), true
	}
	return ValueOf(T(f)), err == nil
}

func parseDurationValue(text string) (*Value, bool) {
	seconds := &durationpb.Duration{}
	if protojson.Unmarshal([]byte(strconv.Quote(text)), seconds) == nil {
		return &Value{Kind: &Value_Duration{Duration: seconds}}, true
	}
	d, err := ParseDuration(text)
	return ValueOf(d), err == nil
}
