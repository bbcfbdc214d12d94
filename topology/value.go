package topology

import (
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// parseScalar reads a field that is text, a boolean or a number.
func parseScalar(field protoreflect.FieldDescriptor, text string) (value protoreflect.Value, err error) {
	var signed int64
	var unsigned uint64
	var fraction float64
	switch field.Kind() {
	case protoreflect.BoolKind:
		if text = strings.ToLower(text); text != "true" && text != "false" {
			return value, fmt.Errorf("%.130q is not true or false", text)
		}
		return protoreflect.ValueOfBool(text == "true"), nil
	case protoreflect.Sint32Kind:
		signed, err = strconv.ParseInt(text, 10, 32)
		return protoreflect.ValueOfInt32(int32(signed)), notA(err, text, "whole number of 32 bits")
	case protoreflect.Sint64Kind:
		signed, err = strconv.ParseInt(text, 10, 64)
		return protoreflect.ValueOfInt64(signed), notA(err, text, "whole number of 64 bits")
	case protoreflect.Uint32Kind:
		unsigned, err = strconv.ParseUint(text, 10, 32)
		return protoreflect.ValueOfUint32(uint32(unsigned)), notA(err, text, "whole number of 32 bits without a sign")
	case protoreflect.Uint64Kind:
		unsigned, err = strconv.ParseUint(text, 10, 64)
		return protoreflect.ValueOfUint64(unsigned), notA(err, text, "whole number of 64 bits without a sign")
	case protoreflect.FloatKind:
		fraction, err = strconv.ParseFloat(text, 32)
		return protoreflect.ValueOfFloat32(float32(fraction)), notA(err, text, "number such as 1.5")
	case protoreflect.DoubleKind:
		fraction, err = strconv.ParseFloat(text, 64)
		return protoreflect.ValueOfFloat64(fraction), notA(err, text, "number such as 1.5")
	default:
		return protoreflect.ValueOfString(text), nil
	}
}

func notA(err error, text, what string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.130q is not a %s", text, what)
}

var valueKinds = (*api.Value)(nil).ProtoReflect().Descriptor().Oneofs().Get(0)

// typeNames is in the order of valueKinds' fields.
var typeNames = func() (names []string) {
	for i := range valueKinds.Fields().Len() {
		names = append(names, strings.Replace(string(valueKinds.Fields().Get(i).Name()), "text", "string", 1))
	}
	return names
}()

// parseValue reads a type and text as busctl spells them. The broker checks ranges and lengths.
func parseValue(typeName, text string) (*api.Value, error) {
	i := slices.Index(typeNames, strings.ToLower(typeName))
	if i < 0 {
		return nil, fmt.Errorf("there is no type %.40q; the types are %s", typeName, strings.Join(typeNames, ", "))
	}
	value, field := &api.Value{}, valueKinds.Fields().Get(i)
	fromJSON := func() error { return protojson.Unmarshal(fmt.Appendf(nil, "{%q:%q}", field.Name(), text), value) }
	switch field.Name() {
	case "char":
		if r, _ := utf8.DecodeRuneInString(text); string(r) == text {
			return &api.Value{Kind: &api.Value_Char{Char: uint32(r)}}, nil
		}
		return nil, fmt.Errorf("%.130q is not one character", text)
	case "uuid":
		id, err := uuid.Parse(text)
		return &api.Value{Kind: &api.Value_Uuid{Uuid: id[:]}}, notA(err, text, "UUID")
	case "decimal":
		digits, prefixed := strings.CutPrefix(text, "0x")
		if bytes, err := hex.DecodeString(digits); prefixed && err == nil {
			return &api.Value{Kind: &api.Value_Decimal{Decimal: bytes}}, nil
		}
		return nil, fmt.Errorf("%.130q is not 0x and the 4, 8 or 16 bytes of an IEEE 754 decimal", text)
	case "binary":
		return value, notA(fromJSON(), text, "string of base64")
	case "timestamp":
		return value, notA(fromJSON(), text, "time such as 2026-01-31T09:30:00Z")
	case "duration":
		if fromJSON() == nil { // seconds, which may be negative or not fit a time.Duration
			return value, nil
		}
		d, err := api.ParseDuration(text)
		return &api.Value{Kind: &api.Value_Duration{Duration: durationpb.New(d)}}, err
	}
	scalar, err := parseScalar(field, text)
	if err == nil {
		value.ProtoReflect().Set(field, scalar)
	}
	return value, err
}

// formatValue is the reverse of parseValue, for a value that is not null.
func formatValue(value *api.Value) (typeName, text string) {
	field := value.ProtoReflect().WhichOneof(valueKinds)
	switch v := value.Kind.(type) {
	case *api.Value_Char:
		text = string(rune(v.Char))
	case *api.Value_Uuid:
		id, _ := uuid.FromBytes(v.Uuid) // the broker has checked its length
		text = id.String()
	case *api.Value_Decimal:
		text = "0x" + hex.EncodeToString(v.Decimal)
	case *api.Value_Binary, *api.Value_Timestamp, *api.Value_Duration:
		text = strings.Split(protojson.Format(value), `"`)[3] // {"name": "text"}, with nothing to escape
	default:
		text = value.ProtoReflect().Get(field).String()
	}
	return typeNames[field.Index()], text
}

// plainNumber leaves out what YAML reads as a number and people may not mean as one: 007, 0x1f, 1_000.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// value reads a scalar that stands for itself, or a mapping of type and value.
func (p *problems) value(e entry) *api.Value {
	if isNull(e.value) {
		return &api.Value{}
	}
	typeName, source := "string", e
	if e.value.Kind == yaml.MappingNode {
		fields := p.fields(e.value, "a typed value", "type", "value")
		if len(fields) < 2 {
			p.addf(e.line, `%.130q needs both keys, as in {type: int32, value: "7"}`, e.key)
			return nil
		}
		var ok bool
		if typeName, ok = p.text(fields["type"]); !ok {
			return nil
		}
		source = fields["value"]
	}
	text, ok := p.text(source)
	if !ok {
		return nil
	}
	switch tag := e.value.ShortTag(); {
	case tag == "!!bool":
		typeName = "bool"
	case tag != "!!int" && tag != "!!float":
	case !plainNumber.MatchString(text):
		p.addf(e.line, "%.130q: %.130s could be text or a number; put it in quotes, or write a plain decimal number", e.key, text)
		return nil
	case strings.ContainsAny(text, ".eE"):
		typeName = "double"
	default:
		typeName = "int64"
	}
	value, err := parseValue(typeName, text)
	if err != nil {
		p.addf(e.line, "%.130q: %v", e.key, err)
		return nil
	}
	return value
}

// values reads a mapping of the user's own names, which are kept as they are written.
func (p *problems) values(e entry) map[string]*api.Value {
	if e.value == nil || isNull(e.value) {
		return nil
	}
	values := map[string]*api.Value{}
	for _, one := range p.entries(e.value, e.key, strings.Clone) {
		values[one.key] = p.value(one)
	}
	return values
}

// maxExactInt bounds the whole numbers that survive a tool that reads numbers as doubles.
const maxExactInt = 1<<53 - 1

// valueNode writes a plain scalar where that keeps the type and value.
func valueNode(value *api.Value) *yaml.Node {
	if value.GetKind() == nil {
		return plainNode("null")
	}
	typeName, text := formatValue(value)
	_, fraction := math.Modf(value.GetDouble())
	switch n := value.GetInt64(); {
	case typeName == "string":
		return textNode(text)
	case typeName == "bool", typeName == "int64" && -maxExactInt <= n && n <= maxExactInt, math.Abs(fraction) > 0:
		return plainNode(text)
	}
	typed := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	put(typed, "type", textNode(typeName))
	put(typed, "value", &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text})
	return typed
}
