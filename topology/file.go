package topology

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

// A File is the entities that a file asks for.
type File struct {
	path string
	// entities has each topic before its subscriptions.
	entities []*entity
	problems problems
}

type entity struct {
	name     string
	kind     api.Kind
	line     int
	settings *api.Settings
	// lines is where each setting is, by key.
	lines map[string]int
	// ruled tells "rules: []" from no such key.
	ruled bool
	rules []rule
}

type rule struct {
	*api.Rule
	line int
}

// Read reads a file. It fails only if that is not usable YAML: other mistakes are
// kept for [File.Plan], which reports them together with those that the broker finds.
func Read(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Parse(path, f)
}

// Parse is [Read] for a stream, which errors call path.
func Parse(path string, r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	root, err := document(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f, taken := &File{path: path}, names{}
	fields := f.problems.fields(root, "the file", "queues", "topics")
	for _, n := range f.problems.items(fields["queues"]) {
		f.readEntity(n, queue, "", taken)
	}
	for _, n := range f.problems.items(fields["topics"]) {
		f.readEntity(n, topic, "", taken)
	}
	return f, nil
}

// fold gives the form under which names are compared.
func fold(name string) string { return strings.ToLower(name) }

// names holds the line that took each folded name.
type names map[string]int

// name reads the name of an item of a list, which no other item may have.
func (p *problems) name(item *yaml.Node, e entry, what string, taken names) (_ string, ok bool) {
	if e.value == nil && follow(item).Kind == yaml.MappingNode {
		p.addf(item.Line, "%s needs a name", what)
	}
	name, ok := p.text(e)
	if !ok {
		return "", false
	}
	if first, repeated := taken[fold(name)]; repeated {
		p.addf(item.Line, "the name %.300q is also on line %d; names ignore case", name, first)
		return "", false
	}
	taken[fold(name)] = item.Line
	return name, true
}

var childrenKey = map[api.Kind][]string{topic: {"subscriptions"}, subscription: {"rules"}}

func (f *File) readEntity(n *yaml.Node, kind api.Kind, parent string, taken names) {
	p, what := &f.problems, "a "+kind.Noun()
	fields := p.fields(n, what, slices.Concat([]string{"name"}, settingKeys(kind), childrenKey[kind])...)
	e := &entity{kind: kind, line: n.Line, settings: &api.Settings{}, lines: map[string]int{}}
	var named bool
	if e.name, named = p.name(n, fields["name"], what, taken); kind == subscription {
		named = named && parent != ""
		if strings.Contains(e.name, "/") {
			p.addf(n.Line, "bad subscription name %.300q: give its name within the topic, with no slash", e.name)
			named = false
		}
		e.name = api.SubscriptionName(parent, e.name)
	}
	if named {
		f.entities = append(f.entities, e)
	}
	for _, s := range settings {
		text, ok := p.text(fields[s.key])
		if !ok {
			continue
		}
		e.lines[s.key] = fields[s.key].line
		if value, err := s.parse(text); err != nil {
			p.addf(e.lines[s.key], "%s: %v", s.key, err)
		} else {
			e.settings.ProtoReflect().Set(s.field, value)
		}
	}
	siblings := names{}
	for _, child := range p.items(fields["subscriptions"]) {
		f.readEntity(child, subscription, e.name, siblings)
	}
	rules, ruled := fields["rules"]
	if e.ruled = ruled; ruled && isNull(rules.value) {
		p.addf(rules.line, `rules is blank; write "rules: []" to select no message, or leave it out`)
	}
	for _, child := range p.items(rules) {
		if r, ok := p.rule(child, siblings); ok {
			e.rules = append(e.rules, rule{r, child.Line})
		}
	}
}

func (p *problems) rule(n *yaml.Node, taken names) (_ *api.Rule, ok bool) {
	before := len(*p)
	fields := p.fields(n, "a rule", "name", "filter", "correlation", "action", "parameters")
	r := &api.Rule{Parameters: p.values(fields["parameters"])}
	r.Name, _ = p.name(n, fields["name"], "a rule", taken)
	r.Action, _ = p.text(fields["action"])
	if sql, given := p.text(fields["filter"]); given {
		r.Filter = &api.Rule_Sql{Sql: sql}
	}
	if e, given := fields["correlation"]; given {
		if r.Filter != nil {
			p.addf(e.line, "a rule has a filter or a correlation, not both")
		}
		r.Filter = &api.Rule_Correlation{Correlation: p.correlation(e.value)}
	}
	return r, len(*p) == before
}

var correlationFields = (*api.CorrelationFilter)(nil).ProtoReflect().Descriptor().Fields()

// correlationKeys is in the order of correlationFields.
var correlationKeys = func() (keys []string) {
	for i := range correlationFields.Len() {
		keys = append(keys, strings.ReplaceAll(string(correlationFields.Get(i).Name()), "_", "-"))
	}
	return keys
}()

func (p *problems) correlation(n *yaml.Node) *api.CorrelationFilter {
	fields := p.fields(n, "a correlation", correlationKeys...)
	c := &api.CorrelationFilter{Properties: p.values(fields["properties"])}
	delete(fields, "properties")
	for i, key := range correlationKeys {
		if text, given := p.text(fields[key]); given {
			c.ProtoReflect().Set(correlationFields.Get(i), protoreflect.ValueOfString(text))
		}
	}
	return c
}
