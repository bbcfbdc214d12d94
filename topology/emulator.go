package topology

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/busd/busd/api"
	"github.com/busd/busd/description"
)

// The Config.json of Azure's Service Bus emulator.

// emulatorDefaults leaves out its time to live of an hour, which would drop messages that nobody asked to expire.
var emulatorDefaults = description.Description{"MaxDeliveryCount": "3", "DuplicateDetectionHistoryTimeWindow": "PT20S"}

// inertProperties are Azure's, and busd behaves the same whatever they say.
var inertProperties = []string{"EnableBatchedOperations", "EnableExpress", "SupportOrdering"}

func isEmulatorConfig(root *yaml.Node) bool {
	return slices.ContainsFunc(new(problems).entries(root, "", squash), func(e entry) bool { return squash(e.key) == "userconfig" })
}

// object reads a JSON object whose keys are known. As in .NET, a null is the same as no key.
func (p *problems) object(n *yaml.Node, what string, keys ...string) map[string]entry {
	if n == nil {
		return nil
	}
	if follow(n).Kind != yaml.MappingNode {
		p.addf(n.Line, "%s must be an object, in { }", what)
		return nil
	}
	fields := p.fields(n, what, keys...)
	maps.DeleteFunc(fields, func(_ string, e entry) bool { return isNull(e.value) })
	return fields
}

func (p *problems) array(e entry) []*yaml.Node {
	if e.value != nil && e.value.Kind != yaml.SequenceNode {
		p.addf(e.line, "%s must be a list, in [ ]", e.key)
		return nil
	}
	return p.items(e)
}

func (f *File) readEmulatorConfig(root *yaml.Node) {
	p := &f.problems
	// The file's other keys, such as $schema, are not the emulator's business either.
	var config map[string]entry
	for _, e := range p.entries(root, "the file", squash) {
		if squash(e.key) == "userconfig" {
			config = p.object(e.value, "UserConfig", "Namespaces", "Logging")
		}
	}
	namespaces := p.array(config["Namespaces"])
	if len(namespaces) != 1 {
		p.addf(max(config["Namespaces"].line, root.Line), "Namespaces must list exactly one namespace, and lists %d", len(namespaces))
		return
	}
	namespace, taken := p.object(namespaces[0], "a namespace", "Name", "Queues", "Topics"), names{}
	for _, n := range p.array(namespace["Queues"]) {
		f.readEmulatorEntity(n, queue, "", taken)
	}
	for _, n := range p.array(namespace["Topics"]) {
		f.readEmulatorEntity(n, topic, "", taken)
	}
}

var emulatorChildren = map[api.Kind][]string{topic: {"Subscriptions"}, subscription: {"Rules"}}

func (f *File) readEmulatorEntity(n *yaml.Node, kind api.Kind, parent string, taken names) {
	p := &f.problems
	fields := p.object(n, "a "+kind.Noun(), append([]string{"Name", "Properties"}, emulatorChildren[kind]...)...)
	e := f.addEntity(n, fields["Name"], kind, parent, taken)
	p.emulatorProperties(e, fields["Properties"].value)
	siblings := names{}
	for _, child := range p.array(fields["Subscriptions"]) {
		f.readEmulatorEntity(child, subscription, e.name, siblings)
	}
	for _, child := range p.array(fields["Rules"]) {
		e.ruled = true // an empty list means $Default here
		if r, ok := p.emulatorRule(child, siblings); ok {
			e.rules = append(e.rules, rule{r, child.Line})
		}
	}
}

func (p *problems) emulatorProperties(e *entity, n *yaml.Node) {
	properties := description.Properties(e.kind)
	var keys []string
	for _, property := range properties {
		keys = append(keys, property.Name)
	}
	fields := p.object(n, "a "+e.kind.Noun()+"'s Properties", append(keys, inertProperties...)...)
	given := maps.Clone(emulatorDefaults)
	for _, property := range properties {
		if text, ok := p.text(fields[property.Name]); ok {
			given[property.Name] = text
			i := slices.IndexFunc(settings, func(s setting) bool { return s.field == property.Field })
			e.places[settings[i].key] = place{property.Name, fields[property.Name].line}
		}
	}
	var mistakes []description.Mistake
	e.settings, mistakes = given.Settings(e.kind)
	for _, m := range mistakes {
		p.addf(fields[m.Property].line, "%v", m)
	}
}

func (p *problems) emulatorRule(n *yaml.Node, taken names) (_ *api.Rule, ok bool) {
	before, r := len(*p), &api.Rule{}
	outer := p.object(n, "a rule", "Name", "Properties")
	r.Name, _ = p.name(n, outer["Name"], "a rule", taken)
	fields := p.object(outer["Properties"].value, "a rule's Properties", "FilterType", "CorrelationFilter", "SqlFilter", "Action")
	r.Action = p.expression(fields["Action"])
	switch filterType, _ := p.text(fields["FilterType"]); strings.ToLower(strings.TrimSpace(filterType)) {
	case "sql":
		r.Filter = &api.Rule_Sql{Sql: p.expression(fields["SqlFilter"])}
		if r.GetSql() == "" {
			p.addf(fields["FilterType"].line, "the FilterType Sql needs a SqlFilter with a SqlExpression")
		}
	case "correlation":
		r.Filter = &api.Rule_Correlation{Correlation: p.emulatorCorrelation(fields["CorrelationFilter"].value)}
		if r.GetCorrelation().SizeVT() == 0 {
			p.addf(fields["FilterType"].line, "the FilterType Correlation needs a CorrelationFilter with at least one value")
		}
	default:
		p.addf(max(fields["FilterType"].line, n.Line), "a rule's FilterType is %.130q, and must be Correlation or Sql", filterType)
	}
	return r, len(*p) == before
}

func (p *problems) expression(e entry) string {
	text, _ := p.text(p.object(e.value, e.key, "SqlExpression")["SqlExpression"])
	return text
}

func (p *problems) emulatorCorrelation(n *yaml.Node) *api.CorrelationFilter {
	c, keys := &api.CorrelationFilter{}, []string{"Properties"}
	for _, field := range description.CorrelationFields(c) {
		keys = append(keys, field.Name)
	}
	fields := p.object(n, "a CorrelationFilter", keys...)
	for _, field := range description.CorrelationFields(c) {
		if text, _ := p.text(fields[field.Name]); text != "" { // as in .NET, an empty one tests nothing
			*field.Value = &text
		}
	}
	c.Properties = p.values(fields["Properties"])
	return c
}
