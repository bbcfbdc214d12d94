// Package valuejson is the JSON form of a message's properties, in busctl and over HTTP.
package valuejson

import (
	"errors"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/busd/busd/api"
)

// A Property is written as a plain JSON value where that keeps its type and
// value, and as a typedValue elsewhere.
type Property struct{ Value *api.Value }

// View readies properties to be written. It is nil for none.
func View(properties map[string]*api.Value) map[string]Property {
	if len(properties) == 0 {
		return nil
	}
	view := make(map[string]Property, len(properties))
	for name, value := range properties {
		view[name] = Property{value}
	}
	return view
}

type typedValue struct {
	Type  string  `json:"type"`
	Value *string `json:"value"`
}

// maxExactInt bounds the whole numbers that survive a JSON reader that uses doubles.
const maxExactInt = 1<<53 - 1

// MarshalJSONTo implements [json.MarshalerTo].
func (p Property) MarshalJSONTo(e *jsontext.Encoder) error {
	switch v := p.Value.GetKind().(type) {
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
	name, text := api.FormatValue(p.Value)
	return json.MarshalEncode(e, typedValue{name, &text})
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (p *Property) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		var typed typedValue
		err := json.UnmarshalDecode(d, &typed)
		if err != nil {
			return err
		}
		if typed.Value == nil {
			return errPropertyShape
		}
		p.Value, err = api.ParseValue(typed.Type, *typed.Value)
		return err
	}
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case 'n':
		p.Value = &api.Value{}
	case '"':
		p.Value = api.ValueOf(token.String())
	case '[':
		err = errPropertyShape
	default:
		p.Value, err = api.ParseValue(ImpliedType(token.String()), token.String())
	}
	return err
}

var errPropertyShape = errors.New(`a property must be a string, number, boolean or null, or like {"type":"int32","value":"7"}`)

// ImpliedType gives the type of a text that is a JSON number or boolean, and else "string".
func ImpliedType(text string) string {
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
