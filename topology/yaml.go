package topology

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxFileBytes bounds a file.
	MaxFileBytes = 16 << 20
	// maxExpandedBytes bounds it with its aliases written out, where a node counts as nodeBytes and its text.
	maxExpandedBytes = 4 * MaxFileBytes
	nodeBytes        = 16
)

// document parses a file's one document, whose aliases are then safe to follow.
func document(data []byte) (*yaml.Node, error) {
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("the file is larger than %s; split it", humanize.IBytes(MaxFileBytes))
	}
	if text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil && emulatorStart.Match(text) {
		return jsonDocument(text)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF) && root == nil:
			// Most likely an export that failed, which must not prune everything.
			return nil, errors.New(`the file is empty; for no entities, write "queues: []"`)
		case errors.Is(err, io.EOF):
			return root, weights{}.check(root)
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(next.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document begins; a file has one", next.Line)
		default:
			root = next.Content[0]
		}
	}
}

// weights holds the expanded size of each anchor that has ended.
type weights map[*yaml.Node]int

func (w weights) check(root *yaml.Node) error {
	_, err := w.weigh(root)
	return err
}

func (w weights) weigh(n *yaml.Node) (int, error) {
	if n.Kind == yaml.AliasNode {
		if w[n.Alias] == 0 {
			return 0, fmt.Errorf("line %d: the alias *%s is inside its own anchor", n.Line, n.Value)
		}
		return w[n.Alias], nil
	}
	total := nodeBytes + len(n.Value)
	for _, child := range n.Content {
		weight, err := w.weigh(child)
		if err != nil {
			return 0, err
		}
		if total += weight; total > maxExpandedBytes {
			return 0, fmt.Errorf("line %d: the file expands to more than %s; split it, or use fewer aliases",
				child.Line, humanize.IBytes(maxExpandedBytes))
		}
	}
	if n.Anchor != "" {
		w[n] = total
	}
	return total, nil
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// An entry is a key of a mapping, and its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

var separators = strings.NewReplacer("-", "", "_", "")

// squash makes kebab-case, snake_case and camelCase the same.
func squash(word string) string { return strings.ToLower(separators.Replace(word)) }

// entries lists a mapping's own entries, and then those that it merges with << and
// does not have itself. Keys are the same if their identities are.
func (p *problems) entries(n *yaml.Node, what string, identity func(string) string) (all []entry) {
	if n = follow(n); n.Kind != yaml.MappingNode {
		p.addf(n.Line, "%s must be a mapping, with lines of the form KEY: VALUE", what)
		return nil
	}
	seen := map[string]int{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key, line, value := follow(pair[0]), pair[0].Line, follow(pair[1])
		first, repeated := seen[identity(key.Value)]
		switch {
		case key.Kind != yaml.ScalarNode:
			p.addf(line, "a key must be text")
			continue
		case repeated:
			p.addf(line, "the key %.130q repeats that on line %d", key.Value, first)
			continue
		case key.Tag != "!!merge":
			all = append(all, entry{key.Value, line, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
		seen[identity(key.Value)] = line
	}
	for _, source := range merged {
		for _, e := range p.entries(source, "what << merges", identity) {
			if _, has := seen[identity(e.key)]; !has {
				all, seen[identity(e.key)] = append(all, e), e.line
			}
		}
	}
	return all
}

// fields reads a mapping whose keys are known, and gives its entries under those spellings.
func (p *problems) fields(n *yaml.Node, what string, keys ...string) map[string]entry {
	found := map[string]entry{}
	for _, e := range p.entries(n, what, squash) {
		given := squash(e.key)
		i := slices.IndexFunc(keys, func(key string) bool { return squash(key) == given })
		if i < 0 {
			p.addf(e.line, "%s has no key %.130q; its keys are %s", what, e.key, strings.Join(keys, ", "))
			continue
		}
		e.key = keys[i]
		found[e.key] = e
	}
	return found
}

// items reads a list. One that is absent or blank is empty.
func (p *problems) items(e entry) []*yaml.Node {
	switch {
	case e.value == nil || isNull(e.value):
		return nil
	case e.value.Kind != yaml.SequenceNode:
		p.addf(e.line, `%s must be a list, whose items begin "- name: NAME"`, e.key)
		return nil
	}
	return e.value.Content
}

// text reads a scalar as it is written, so that the name 007 stays 007.
func (p *problems) text(e entry) (_ string, ok bool) {
	switch n := e.value; {
	case n == nil:
	case n.Kind != yaml.ScalarNode:
		p.addf(e.line, "%.130q takes a single value; put text that begins with [ or { in quotes", e.key)
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		p.addf(e.line, "%.130q has the YAML tag %.130q; put text that begins with ! in quotes", e.key, n.Tag)
	case isNull(n):
		p.addf(e.line, "%.130q has no value; give it one, or leave it out", e.key)
	default:
		return n.Value, true
	}
	return "", false
}
