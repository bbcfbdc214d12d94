package filter

import (
	"encoding/hex"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

// store gives v as a property of its own type.
func (v value) store() *api.Value {
	n, signed := v.int64()
	switch {
	case v.exact != nil:
		return v.exact
	case v.kind == boolean:
		return &api.Value{Kind: &api.Value_Bool{Bool: v.bits == 1}}
	case v.kind == integer && !signed:
		return &api.Value{Kind: &api.Value_Uint64{Uint64: v.bits}}
	case v.kind == integer && v.narrow && n == int64(int32(n)):
		return &api.Value{Kind: &api.Value_Int32{Int32: int32(n)}}
	case v.kind == integer:
		return &api.Value{Kind: &api.Value_Int64{Int64: n}}
	case v.kind == float && v.narrow:
		return &api.Value{Kind: &api.Value_Float{Float: float32(v.float())}}
	case v.kind == float:
		return &api.Value{Kind: &api.Value_Double{Double: v.float()}}
	case v.kind == text:
		return &api.Value{Kind: &api.Value_Text{Text: v.text}}
	case v.kind == timestamp:
		return &api.Value{Kind: &api.Value_Timestamp{Timestamp: v.timestamp()}}
	case v.kind == duration:
		return &api.Value{Kind: &api.Value_Duration{Duration: v.duration()}}
	}
	return &api.Value{}
}

// convert gives v with the type of another property, or nil if that would change what it says.
func (v value) convert(like *api.Value) *api.Value {
	var c api.Value
	n, signed := v.int64()
	within := func(least, most int64) bool { return signed && least <= n && n <= most }
	ok := v.kind == text
	switch like.GetKind().(type) {
	case *api.Value_Int8:
		c.Kind, ok = &api.Value_Int8{Int8: int32(n)}, within(math.MinInt8, math.MaxInt8)
	case *api.Value_Int16:
		c.Kind, ok = &api.Value_Int16{Int16: int32(n)}, within(math.MinInt16, math.MaxInt16)
	case *api.Value_Int32:
		c.Kind, ok = &api.Value_Int32{Int32: int32(n)}, within(math.MinInt32, math.MaxInt32)
	case *api.Value_Int64:
		c.Kind, ok = &api.Value_Int64{Int64: n}, signed
	case *api.Value_Uint8:
		c.Kind, ok = &api.Value_Uint8{Uint8: uint32(n)}, within(0, math.MaxUint8)
	case *api.Value_Uint16:
		c.Kind, ok = &api.Value_Uint16{Uint16: uint32(n)}, within(0, math.MaxUint16)
	case *api.Value_Uint32:
		c.Kind, ok = &api.Value_Uint32{Uint32: uint32(n)}, within(0, math.MaxUint32)
	case *api.Value_Uint64:
		c.Kind, ok = &api.Value_Uint64{Uint64: uint64(n)}, within(0, math.MaxInt64) || v.kind == integer && !signed
	case *api.Value_Float:
		f := float32(v.float())
		c.Kind, ok = &api.Value_Float{Float: f}, v.fitsFloat() && float64(f) == v.float()
	case *api.Value_Double:
		c.Kind, ok = &api.Value_Double{Double: v.float()}, v.fitsFloat()
	case *api.Value_Text:
		c.Kind = &api.Value_Text{Text: v.text}
	case *api.Value_Uri:
		c.Kind = &api.Value_Uri{Uri: v.text}
	case *api.Value_Char:
		r, _ := utf8.DecodeRuneInString(v.text)
		c.Kind, ok = &api.Value_Char{Char: uint32(r)}, ok && string(r) == v.text
	case *api.Value_Uuid:
		id, _ := hex.DecodeString(strings.ReplaceAll(v.text, "-", "")) // checked by writing it back
		c.Kind, ok = &api.Value_Uuid{Uuid: id}, ok && len(id) == uuidBytes && strings.EqualFold(formatUUID(id), v.text)
	case *api.Value_Timestamp:
		t := v.asTimestamp()
		c.Kind, ok = &api.Value_Timestamp{Timestamp: t}, t != nil
	case *api.Value_Duration:
		d := v.asDuration()
		c.Kind, ok = &api.Value_Duration{Duration: d}, d != nil
	default:
		return nil
	}
	if !ok {
		return nil
	}
	return &c
}

// int64 reports whether v is a whole number in that type's range.
func (v value) int64() (int64, bool) {
	switch f := v.float(); {
	case v.kind == integer && v.negative:
		return int64(-v.bits), true
	case v.kind == integer:
		return int64(v.bits), v.bits <= math.MaxInt64
	case v.kind == float && f == math.Trunc(f) && math.Abs(f) < 1<<63:
		return int64(f), true
	}
	return 0, false
}

func (v value) fitsFloat() bool { return v.kind == float || v.kind == integer && v.bits <= 1<<53 }

// asTimestamp gives nil unless v is a timestamp, or text that spells one.
func (v value) asTimestamp() *timestamppb.Timestamp {
	if t, err := time.Parse(time.RFC3339, v.text); v.kind == text && err == nil {
		v = instantValue(t)
	}
	if v.kind != timestamp || !v.timestamp().IsValid() {
		return nil
	}
	return v.timestamp()
}

// timeSpan is how .NET writes a duration: [days.]hours:minutes:seconds.
var timeSpan = regexp.MustCompile(`^(?:(\d+)\.)?(\d+):(\d+):(\d+(?:\.\d+)?)$`)

// asDuration gives nil unless v is a duration, or text that spells one.
func (v value) asDuration() *durationpb.Duration {
	if v.kind == duration {
		return v.duration()
	}
	d, err := api.ParseDuration(timeSpan.ReplaceAllString(v.text, "0${1}d${2}h${3}m${4}s"))
	if v.kind != text || err != nil {
		return nil
	}
	return durationpb.New(d)
}
