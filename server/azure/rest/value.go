package rest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/description"
)

// The typed values of rules, in XML.

// valueTypes gives busd's name for each of XML Schema's.
var valueTypes = map[string]string{
	"string": "string", "boolean": "bool", "int": "int32", "long": "int64", "short": "int16", "byte": "int8",
	"unsignedInt": "uint32", "unsignedLong": "uint64", "unsignedShort": "uint16", "unsignedByte": "uint8",
	"float": "float", "double": "double", "dateTime": "timestamp", "duration": "duration",
	"guid": "uuid", "anyURI": "uri", "base64Binary": "binary",
}

func readValue(e *element) (*api.Value, error) {
	if e == nil {
		return &api.Value{}, nil
	}
	typeName, text := valueTypes[e.schemaType()], strings.TrimSpace(e.text)
	switch typeName {
	case "":
		return nil, fmt.Errorf("the type is %.40q, and must be one of %s", e.schemaType(), strings.Join(slices.Sorted(maps.Keys(valueTypes)), ", "))
	case "string":
		text = e.text
	case "bool":
		on, err := description.ParseBool(text)
		return api.ValueOf(on), err
	case "int32":
		if _, err := strconv.ParseInt(text, 10, 32); err != nil {
			typeName = "int64" // Go's SDK calls every integer an int
		}
	case "timestamp":
		if _, err := time.Parse("2006-01-02T15:04:05", text); err == nil {
			text += "Z" // as .NET writes a time of no stated zone
		}
	}
	return api.ParseValue(typeName, text)
}

// writeValue keeps to the types that every SDK reads where it can, since one that
// Go's or JavaScript's does not know fails the whole listing.
func writeValue(value *api.Value) *element {
	e, schemaType := parent("Value"), "string"
	var typeName string
	switch typeName, e.text = api.FormatValue(value); typeName {
	case "null":
		e.with("i:nil", "true").text = ""
	case "bool":
		schemaType = "boolean"
	case "timestamp":
		schemaType = "dateTime"
	case "duration":
		schemaType, e.text = "duration", description.FormatDuration(value.GetDuration().AsDuration())
	case "float", "double":
		schemaType = "double"
	case "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64":
		schemaType = "long"
		if _, err := strconv.ParseInt(e.text, 10, 32); err == nil {
			schemaType = "int"
		}
	}
	// JavaScript's SDK cuts off five characters, whatever the prefix is.
	return e.with("i:type", "d6p1:"+schemaType).with("xmlns:d6p1", "http://www.w3.org/2001/XMLSchema")
}
