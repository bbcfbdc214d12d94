package topology

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

// maxJSONBrackets also bounds the parser's recursion.
const maxJSONBrackets = 100_000

// emulatorStart matches a JSON object that has the emulator's top key, or begins with a comment of JSON's kind.
var emulatorStart = regexp.MustCompile(`(?is)^\s*(/[/*]|\{.*"UserConfig"\s*:)`)

// jsonDocument parses JSON as .NET's configuration does, with comments and trailing
// commas, which YAML lacks. It gives the tree that YAML would.
func jsonDocument(data []byte) (*yaml.Node, error) {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > maxJSONBrackets {
		return nil, fmt.Errorf("the file has more than %d objects and lists; split it", maxJSONBrackets)
	}
	root, err := hujson.Parse(append(data, '\n')) // a comment on the last line needs its end
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	if !utf8.Valid(data) {
		return nil, errors.New("the file is not UTF-8; save it as that")
	}
	return (&jsonTree{data: data, line: 1}).node(root), nil
}

// A jsonTree counts lines as it walks a document in order.
type jsonTree struct {
	data         []byte
	offset, line int
}

var jsonTags = map[hujson.Kind]string{'n': "!!null", 't': "!!bool", 'f': "!!bool", '"': "!!str", '0': "!!float"}

func (t *jsonTree) node(v hujson.Value) *yaml.Node {
	t.line += bytes.Count(t.data[t.offset:v.StartOffset], []byte("\n"))
	t.offset = v.StartOffset
	n := &yaml.Node{Line: t.line}
	switch value := v.Value.(type) {
	case *hujson.Object:
		n.Kind = yaml.MappingNode
		for _, member := range value.Members {
			n.Content = append(n.Content, t.node(member.Name), t.node(member.Value))
		}
	case *hujson.Array:
		n.Kind = yaml.SequenceNode
		for _, element := range value.Elements {
			n.Content = append(n.Content, t.node(element))
		}
	case hujson.Literal:
		n.Kind, n.Tag, n.Value = yaml.ScalarNode, jsonTags[value.Kind()], value.String()
	}
	return n
}
