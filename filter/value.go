package filter

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

type kind uint8

const (
	missing kind = iota
	null
	boolean
	integer
	float
	text
	binary
	timestamp
	duration
)

// A value is what an expression gives. The many types of a property fall into a few kinds.
type value struct {
	kind     kind
	negative bool   // of an integer
	narrow   bool   // a number that C# would compute with as an int or a float
	nanos    int32  // of a timestamp or duration; never negative
	bits     uint64 // an integer's magnitude, a float's bits, whole seconds, or 1 for true
	text     string
	// exact is the property that the value was read from, so that SET keeps its type.
	exact *api.Value
}

func textValue(s string) value { return value{kind: text, text: s} }

func boolValue(b bool) value {
	if b {
		return value{kind: boolean, bits: 1}
	}
	return value{kind: boolean}
}

func intValue(n int64, narrow bool) value {
	if n < 0 {
		return value{kind: integer, negative: true, bits: -uint64(n), narrow: narrow}
	}
	return uintValue(uint64(n), narrow)
}

func uintValue(n uint64, narrow bool) value { return value{kind: integer, bits: n, narrow: narrow} }

func floatValue(f float64, narrow bool) value {
	if narrow {
		f = float64(float32(f))
	}
	if math.IsNaN(f) {
		f = math.NaN() // processors differ in which NaN they make
	}
	return value{kind: float, bits: math.Float64bits(f), narrow: narrow}
}

// timeValue takes nanos that are within a second of their range.
func timeValue(k kind, seconds int64, nanos int32) value {
	if nanos < 0 {
		seconds, nanos = seconds-1, nanos+1e9
	} else if nanos >= 1e9 {
		seconds, nanos = seconds+1, nanos-1e9
	}
	return value{kind: k, bits: uint64(seconds), nanos: nanos}
}

func instantValue(t time.Time) value { return timeValue(timestamp, t.Unix(), int32(t.Nanosecond())) }

func parseNumber(s string) (value, bool) {
	if strings.ContainsAny(s, ".eE") {
		f, err := strconv.ParseFloat(s, 64)
		return floatValue(f, false), err == nil
	}
	n, err := strconv.ParseUint(s, 10, 64)
	return uintValue(n, false), err == nil
}

func load(exact *api.Value) (v value) {
	switch k := exact.GetKind().(type) {
	case *api.Value_Text:
		v = textValue(k.Text)
	case *api.Value_Bool:
		v = boolValue(k.Bool)
	case *api.Value_Int8:
		v = intValue(int64(k.Int8), true)
	case *api.Value_Int16:
		v = intValue(int64(k.Int16), true)
	case *api.Value_Int32:
		v = intValue(int64(k.Int32), true)
	case *api.Value_Int64:
		v = intValue(k.Int64, false)
	case *api.Value_Uint8:
		v = uintValue(uint64(k.Uint8), true)
	case *api.Value_Uint16:
		v = uintValue(uint64(k.Uint16), true)
	case *api.Value_Uint32:
		v = uintValue(uint64(k.Uint32), false)
	case *api.Value_Uint64:
		v = uintValue(k.Uint64, false)
	case *api.Value_Float:
		v = floatValue(float64(k.Float), true)
	case *api.Value_Double:
		v = floatValue(k.Double, false)
	case *api.Value_Decimal:
		v = floatValue(decimalToFloat(k.Decimal), false)
	case *api.Value_Char:
		v = textValue(string(rune(k.Char)))
	case *api.Value_Uri:
		v = textValue(k.Uri)
	case *api.Value_Uuid:
		v = textValue(formatUUID(k.Uuid))
	case *api.Value_Binary:
		v = value{kind: binary, text: string(k.Binary)}
	case *api.Value_Timestamp:
		v = timeValue(timestamp, k.Timestamp.GetSeconds(), k.Timestamp.GetNanos())
	case *api.Value_Duration:
		v = timeValue(duration, k.Duration.GetSeconds(), k.Duration.GetNanos())
	default:
		v.kind = null
	}
	v.exact = exact
	return v
}

const uuidBytes = 16

func formatUUID(b []byte) string {
	var id [uuidBytes]byte
	copy(id[:], b)
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// decimalFormats describes IEEE 754's decimals, by their size in bytes.
var decimalFormats = map[int]struct{ exponentBits, bias int }{4: {8, 101}, 8: {10, 398}, 16: {14, 6176}}

// decimalToFloat reads the big-endian, binary-integer encoding that AMQP uses.
func decimalToFloat(b []byte) float64 {
	format, ok := decimalFormats[len(b)]
	if !ok || b[0]&0x7c == 0x7c {
		return math.NaN()
	}
	sign := 1 - 2*float64(b[0]>>7)
	if b[0]&0x7c == 0x78 {
		return math.Inf(int(sign))
	}
	// After a leading 11 the exponent sits two bits lower, and the coefficient starts with an implied 100.
	width, implied := len(b)*8-1-format.exponentBits, uint(0)
	if b[0]&0x60 == 0x60 {
		width, implied = width-2, 1
	}
	high, coefficient := new(big.Int).DivMod(new(big.Int).SetBytes(b), new(big.Int).Lsh(big.NewInt(1), uint(width)), new(big.Int))
	exponent := int(high.Int64())&(1<<format.exponentBits-1) - format.bias
	coefficient.SetBit(coefficient, width+2, implied)
	f, _ := strconv.ParseFloat(fmt.Sprintf("%de%d", coefficient, exponent), 64) // out of range gives infinity
	return sign * f
}

func (v value) known() bool    { return v.kind > null }
func (v value) numeric() bool  { return v.kind == integer || v.kind == float }
func (v value) seconds() int64 { return int64(v.bits) }

func (v value) float() float64 {
	switch {
	case v.kind == float:
		return math.Float64frombits(v.bits)
	case v.negative:
		return -float64(v.bits)
	}
	return float64(v.bits)
}

func (v value) timestamp() *timestamppb.Timestamp {
	return &timestamppb.Timestamp{Seconds: v.seconds(), Nanos: v.nanos}
}

func (v value) duration() *durationpb.Duration {
	if v.seconds() < 0 && v.nanos > 0 {
		return &durationpb.Duration{Seconds: v.seconds() + 1, Nanos: v.nanos - 1e9}
	}
	return &durationpb.Duration{Seconds: v.seconds(), Nanos: v.nanos}
}

// A relation is how two values compare, and as a set of those, an operator.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	unordered    // one is NaN
	incomparable // they differ, and their types have no order

	unequal = less | greater | unordered | incomparable
)

var operators = map[string]relation{
	"=": equal, "<>": unequal, "!=": unequal, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// relate compares known values. Those that it finds equal must have one [value.hash].
func relate(a, b value) relation {
	var order int
	switch {
	case a.kind == integer && b.kind == integer:
		if order = cmp.Compare(a.bits, b.bits); a.negative != b.negative {
			order = 1
		}
		if a.negative {
			order = -order
		}
	case a.numeric() && b.numeric():
		if math.IsNaN(a.float()) || math.IsNaN(b.float()) {
			return unordered
		}
		order = cmp.Compare(a.float(), b.float())
	case a.kind != b.kind:
		return incomparable
	case a.kind == text:
		order = strings.Compare(a.text, b.text)
	case a.kind == timestamp || a.kind == duration:
		order = cmp.Or(cmp.Compare(a.seconds(), b.seconds()), cmp.Compare(a.nanos, b.nanos))
	case a.bits != b.bits || a.text != b.text:
		return incomparable
	}
	return less << (order + 1)
}

// plain gives a known value as text.
func (v value) plain() string {
	switch v.kind {
	case boolean:
		return strconv.FormatBool(v.bits == 1)
	case integer:
		if v.negative {
			return "-" + strconv.FormatUint(v.bits, 10)
		}
		return strconv.FormatUint(v.bits, 10)
	case float:
		if v.narrow {
			return strconv.FormatFloat(v.float(), 'g', -1, 32)
		}
		return strconv.FormatFloat(v.float(), 'g', -1, 64)
	case binary:
		return fmt.Sprintf("0x%x", v.text)
	case timestamp:
		return v.timestamp().AsTime().Format(time.RFC3339Nano)
	case duration:
		return api.FormatDuration(v.duration().AsDuration())
	}
	return v.text
}

// String shows a value in an explanation or an error.
func (v value) String() string {
	if !v.known() {
		return "null"
	}
	shown := printable(v.plain(), shownChars)
	if v.kind == text {
		return "'" + strings.ReplaceAll(shown, "'", "''") + "'"
	}
	return shown
}
