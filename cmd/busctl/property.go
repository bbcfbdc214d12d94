package main

import (
	"fmt"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/api/valuejson"
	"github.com/busd/busd/client"
)

// propertyFlags reads each NAME=VALUE or NAME:TYPE=VALUE of an option such as --prop.
func propertyFlags(option string, flags []string) (client.Properties, error) {
	properties := client.Properties{}
	for _, flag := range flags {
		name, text, ok := strings.Cut(flag, "=")
		typeName := valuejson.ImpliedType(text)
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
