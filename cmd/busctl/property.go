package main

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// A property is written as a plain JSON value where that keeps its type and
// value, and as a typedValue elsewhere.
type property struct{ value *client.Value }

// viewProperties is nil for none.
func viewProperties(properties client.Properties) map[string]property {
	if len(properties) == 0 {
		return nil
	}
	view := make(map[string]property, len(properties))
	for name, value := range properties {
		view[name] = property{value}
	}
	return view
}

type typedValue struct {
	Type  string  `json:"type"`
	Value *string `json:"value"`
}

// maxExactInt bounds the whole numbers that survive a JSON reader that uses doubles.
const maxExactInt = 1<<53 - 1

func (p property) MarshalJSONTo(e *jsontext.Encoder) error {
	switch v := p.value.GetKind().(type) {
	case nil:
		return e.WriteToken(jsontext.Null)
	case *api.Value_Text:
		return e.WriteToken(jsontext.String(v.Text))
	case *api.Value_Bool:
		return e.WriteToken(jsontext.Bool(v.Bool))
	case *api.Value_Int64:
		if -maxExactInt <= v.Int64 && v.Int64 <= maxExactInt {
			return e.WriteToken(jsontext.Int(v.Int64))
		}
	case *api.Value_Double:
		if _, fraction := math.Modf(v.Double); math.Abs(fraction) > 0 {
			return e.WriteToken(jsontext.Float(v.Double))
		}
	}
	name, text := api.FormatValue(p.value)
	return json.MarshalEncode(e, typedValue{name, &text})
}

func (p *property) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		var typed typedValue
		err := json.UnmarshalDecode(d, &typed)
		if err != nil {
			return err
		}
		if typed.Value == nil {
			return errPropertyShape
		}
		p.value, err = api.ParseValue(typed.Type, *typed.Value)
		return err
	}
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case 'n':
		p.value = &client.Value{}
	case '"':
		p.value = client.ValueOf(token.String())
	case '[':
		err = errPropertyShape
	default:
		p.value, err = api.ParseValue(impliedType(token.String()), token.String())
	}
	return err
}

var errPropertyShape = errors.New(`a property must be a string, number, boolean or null, or like {"type":"int32","value":"7"}`)

// impliedType gives the type of a text that is a JSON number or boolean, and else "string".
func impliedType(text string) string {
	switch value := jsontext.Value(text); {
	case text == "true" || text == "false":
		return "bool"
	case value.Kind() != '0' || !value.IsValid() || text != strings.TrimSpace(text):
		return "string"
	case strings.ContainsAny(text, ".eE"):
		return "double"
	default:
		return "int64"
	}
}

// propertyFlags reads each NAME=VALUE or NAME:TYPE=VALUE of an option such as --prop.
func propertyFlags(option string, flags []string) (client.Properties, error) {
	properties := client.Properties{}
	for _, flag := range flags {
		name, text, ok := strings.Cut(flag, "=")
		typeName := impliedType(text)
		if i := strings.LastIndexByte(name, ':'); i >= 0 {
			name, typeName = name[:i], name[i+1:]
		}
		if !ok || name == "" {
			return nil, fmt.Errorf("%s %q: write NAME=VALUE or NAME:TYPE=VALUE", option, flag)
		}
		if properties[name] != nil {
			return nil, fmt.Errorf("%s %q is given twice", option, name)
		}
		var err error
		if properties[name], err = api.ParseValue(typeName, text); err != nil {
			return nil, fmt.Errorf("%s %q: %w", option, name, err)
		}
	}
	return properties, nil
}
