package topology

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

// parseScalar reads a setting that is text, a boolean or a number.
func parseScalar(field protoreflect.FieldDescriptor, text string) (value protoreflect.Value, err error) {
	var unsigned uint64
	var fraction float64
	switch field.Kind() {
	case protoreflect.BoolKind:
		if text = strings.ToLower(text); text != "true" && text != "false" {
			return value, fmt.Errorf("%.130q is not true or false", text)
		}
		return protoreflect.ValueOfBool(text == "true"), nil
	case protoreflect.Uint32Kind:
		unsigned, err = strconv.ParseUint(text, 10, 32)
		return protoreflect.ValueOfUint32(uint32(unsigned)), notA(err, text, "whole number of 32 bits without a sign")
	case protoreflect.Uint64Kind:
		unsigned, err = strconv.ParseUint(text, 10, 64)
		return protoreflect.ValueOfUint64(unsigned), notA(err, text, "whole number of 64 bits without a sign")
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
		typeName, text = "bool", strings.ToLower(text)
	case tag != "!!int" && tag != "!!float":
	case !plainNumber.MatchString(text):
		p.addf(e.line, "%.130q: %.130s could be text or a number; put it in quotes, or write a plain decimal number", e.key, text)
		return nil
	case strings.ContainsAny(text, ".eE"):
		typeName = "double"
	default:
		typeName = "int64"
	}
	value, err := api.ParseValue(strings.ToLower(typeName), text)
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
	typeName, text := api.FormatValue(value)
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
