package topology

import (
	"cmp"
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
	// places is where each setting is, by key.
	places map[string]place
	// ruled tells "rules: []" from no such key.
	ruled bool
	rules []rule
}

// A place is a setting's key as the file's format spells it, and its line.
type place struct {
	key  string
	line int
}

// placeOf falls back on the entity's own line, for a setting that the file does not spell out.
func (e *entity) placeOf(s setting) place { return cmp.Or(e.places[s.key], place{s.key, e.line}) }

type rule struct {
	*api.Rule
	line int
}

// Read reads a file of ours or of the Azure emulator's. It fails only if that is not usable
// YAML or JSON: other mistakes are kept for [File.Plan], which reports them together
// with those that the broker finds.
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
	if isEmulatorConfig(root) {
		f.readEmulatorConfig(root)
		return f, nil
	}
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

// addEntity leaves out one whose name is at fault, but returns it so that the rest of it is checked.
func (f *File) addEntity(n *yaml.Node, name entry, kind api.Kind, parent string, taken names) *entity {
	p := &f.problems
	e := &entity{kind: kind, line: n.Line, settings: &api.Settings{}, places: map[string]place{}}
	var named bool
	if e.name, named = p.name(n, name, "a "+kind.Noun(), taken); kind == subscription {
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
	return e
}

func (f *File) readEntity(n *yaml.Node, kind api.Kind, parent string, taken names) {
	p := &f.problems
	fields := p.fields(n, "a "+kind.Noun(), slices.Concat([]string{"name"}, settingKeys(kind), childrenKey[kind])...)
	e := f.addEntity(n, fields["name"], kind, parent, taken)
	for _, s := range settings {
		if s.isList() {
			e.places[s.key] = place{s.key, cmp.Or(fields[s.key].line, n.Line)}
			p.list(s, fields[s.key], e.settings)
			continue
		}
		text, ok := p.text(fields[s.key])
		if !ok {
			continue
		}
		e.places[s.key] = place{s.key, fields[s.key].line}
		if value, err := s.parse(text); err != nil {
			p.addf(fields[s.key].line, "%s: %v", s.key, err)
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
