package azure

import (
	"bytes"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

// The .NET SDK's types that AMQP lacks.
const (
	uriType      = microsoft + "uri"
	timespanType = microsoft + "timespan"
	offsetType   = microsoft + "datetime-offset"
)

// .NET counts time in ticks from the year 1.
const (
	tick           = 100 * time.Nanosecond
	ticksPerSecond = int64(time.Second / tick)
	unixEpochTicks = 621355968000000000
)

// readValue converts a property's value, and says whether [writeValue] would restore
// it. One with no counterpart, such as a list, becomes the bytes of its encoding.
func readValue(v amqp.Value) (_ *api.Value, exact bool) {
	if value, exact := readScalar(v); value != nil && value.Valid() {
		return value, exact
	}
	return api.ValueOf(bytes.Clone([]byte(v))), false
}

func readScalar(v amqp.Value) (_ *api.Value, exact bool) {
	signed, _ := v.Int()
	switch v.Type() {
	case amqp.Null:
		return &api.Value{}, true
	case amqp.String, amqp.Symbol:
		return api.ValueOf(v.Text()), v.Type() == amqp.String
	case amqp.Boolean:
		return api.ValueOf(v.True()), true
	case amqp.Byte:
		return api.ValueOf(int8(signed)), true
	case amqp.Short:
		return api.ValueOf(int16(signed)), true
	case amqp.Int:
		return api.ValueOf(int32(signed)), true
	case amqp.Long:
		return api.ValueOf(signed), true
	case amqp.Ubyte:
		return api.ValueOf(uint8(signed)), true
	case amqp.Ushort:
		return api.ValueOf(uint16(signed)), true
	case amqp.Uint:
		return api.ValueOf(uint32(signed)), true
	case amqp.Ulong:
		return scalar(v.Uint())
	case amqp.Float:
		return scalar(v.Float())
	case amqp.Double:
		return scalar(v.Double())
	case amqp.Timestamp:
		return scalar(v.Time())
	case amqp.Char:
		c, _ := v.Char()
		return &api.Value{Kind: &api.Value_Char{Char: uint32(c)}}, true
	case amqp.Binary:
		return api.ValueOf(bytes.Clone(v.Bytes())), true
	case amqp.UUID:
		return &api.Value{Kind: &api.Value_Uuid{Uuid: bytes.Clone(v.Bytes())}}, true
	case amqp.Decimal:
		return &api.Value{Kind: &api.Value_Decimal{Decimal: bytes.Clone(v.Bytes())}}, true
	default:
		return readDescribed(v.Described())
	}
}

func scalar[T api.Scalar](v T, ok bool) (*api.Value, bool) { return api.ValueOf(v), ok }

func readDescribed(descriptor, v amqp.Value) (_ *api.Value, exact bool) {
	ticks, isNumber := v.Int()
	seconds, nanos := ticks/ticksPerSecond, ticks%ticksPerSecond*int64(tick)
	switch {
	case descriptor.Is(uriType) && v.Type() == amqp.String:
		return &api.Value{Kind: &api.Value_Uri{Uri: v.Text()}}, true
	case descriptor.Is(timespanType) && isNumber:
		return &api.Value{Kind: &api.Value_Duration{Duration: &durationpb.Duration{Seconds: seconds, Nanos: int32(nanos)}}}, true
	case descriptor.Is(offsetType) && isNumber:
		return api.ValueOf(time.Unix(seconds-unixEpochTicks/ticksPerSecond, nanos)), false
	}
	return nil, false
}

var (
	uriDescriptor      = amqp.Encode(func(e *amqp.Encoder) { e.Symbol(uriType) })
	timespanDescriptor = amqp.Encode(func(e *amqp.Encoder) { e.Symbol(timespanType) })
)

func writeValue(e *amqp.Encoder, value *api.Value) {
	switch v := value.GetKind().(type) {
	case *api.Value_Text:
		e.String(v.Text)
	case *api.Value_Bool:
		e.Bool(v.Bool)
	case *api.Value_Int8:
		e.Byte(int8(v.Int8))
	case *api.Value_Int16:
		e.Short(int16(v.Int16))
	case *api.Value_Int32:
		e.Int(v.Int32)
	case *api.Value_Int64:
		e.Long(v.Int64)
	case *api.Value_Uint8:
		e.Ubyte(uint8(v.Uint8))
	case *api.Value_Uint16:
		e.Ushort(uint16(v.Uint16))
	case *api.Value_Uint32:
		e.Uint(v.Uint32)
	case *api.Value_Uint64:
		e.Ulong(v.Uint64)
	case *api.Value_Float:
		e.Float(v.Float)
	case *api.Value_Double:
		e.Double(v.Double)
	case *api.Value_Char:
		e.Char(rune(v.Char))
	case *api.Value_Binary:
		e.Binary(v.Binary)
	case *api.Value_Uuid:
		e.UUID([16]byte(v.Uuid))
	case *api.Value_Decimal:
		e.Decimal(v.Decimal)
	case *api.Value_Timestamp:
		e.Time(v.Timestamp.AsTime())
	case *api.Value_Uri:
		e.DescribeAs(uriDescriptor)
		e.String(v.Uri)
	case *api.Value_Duration:
		e.DescribeAs(timespanDescriptor)
		e.Long(v.Duration.GetSeconds()*ticksPerSecond + int64(v.Duration.GetNanos())/int64(tick))
	default:
		e.Null()
	}
}

// readProperties converts a map of names and values. It is nil for none.
func readProperties(pairs amqp.Value) (properties map[string]*api.Value, _ error) {
	if err := checkHeaderSize(len(pairs)); err != nil || pairs.Len() == 0 {
		return nil, err
	}
	properties = map[string]*api.Value{}
	for name, v := range pairs.Pairs() {
		if !name.IsText() {
			return nil, api.ErrInvalidArgument.Withf("the name of a property is not a string")
		}
		properties[name.Text()], _ = readValue(v)
	}
	return properties, nil
}

// checkHeaderSize refuses, before it is converted, what the broker surely would afterwards.
func checkHeaderSize(bytes int) error {
	if bytes > 2*api.MaxHeaderBytes {
		return api.ErrTooLarge.Withf("the size of the fields and properties is %s", api.OverLimit(bytes, api.MaxHeaderBytes))
	}
	return nil
}
