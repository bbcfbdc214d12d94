package topology

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/busd/busd/api"
)

// Export writes a broker's entities as a file. It spells out the defaults too, so
// that applying the file undoes any later change of a setting.
func Export(ctx context.Context, b Broker) ([]byte, error) {
	entities, err := b.List(ctx)
	if err != nil {
		return nil, err
	}
	return encode(entities)
}

func encode(entities []*api.Entity) ([]byte, error) {
	queues, topics, subscriptions := listNode(), listNode(), map[string]*yaml.Node{}
	for _, e := range entities {
		switch e.Kind {
		case queue:
			queues.Content = append(queues.Content, entityNode(e.Name, e))
		case topic:
			n := entityNode(e.Name, e)
			subscriptions[fold(e.Name)] = listNode()
			put(n, "subscriptions", subscriptions[fold(e.Name)])
			topics.Content = append(topics.Content, n)
		case subscription:
			parent, name, _ := api.SplitSubscription(e.Name)
			list := subscriptions[fold(parent)]
			if list == nil {
				return nil, fmt.Errorf("the topic %q was made while the entities were being listed; try again", parent)
			}
			list.Content = append(list.Content, entityNode(name, e))
		}
	}
	root := mappingNode()
	put(root, "queues", queues)
	put(root, "topics", topics)
	return render(root)
}

func render(n *yaml.Node) ([]byte, error) {
	var text, safe bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(n); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	// The library lets through some characters that steer a terminal. They are all within double quotes.
	for _, r := range text.String() {
		if r != '\n' && unprintable(r) {
			fmt.Fprintf(&safe, `\U%08x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.Bytes(), nil
}

func entityNode(name string, e *api.Entity) *yaml.Node {
	n := mappingNode()
	put(n, "name", textNode(name))
	for _, s := range setIn(e.Settings) {
		switch {
		case s.isList():
			put(n, s.key, s.listNode(e.Settings))
		case s.isText():
			put(n, s.key, textNode(s.format(e.Settings)))
		default:
			put(n, s.key, plainNode(s.format(e.Settings)))
		}
	}
	if e.Kind == subscription {
		rules := listNode()
		for _, r := range e.Rules {
			one := mappingNode()
			put(one, "name", textNode(r.Name))
			rules.Content = append(rules.Content, putRule(one, r))
		}
		put(n, "rules", rules)
	}
	return n
}

// putRule adds all of a rule but its name.
func putRule(n *yaml.Node, r *api.Rule) *yaml.Node {
	switch f := r.Filter.(type) {
	case *api.Rule_Sql:
		put(n, "filter", textNode(f.Sql))
	case *api.Rule_Correlation:
		correlation, set := mappingNode(), f.Correlation.ProtoReflect()
		for i, key := range correlationKeys {
			if field := correlationFields.Get(i); set.Has(field) && !field.IsMap() {
				put(correlation, key, textNode(set.Get(field).String()))
			}
		}
		putValues(correlation, "properties", f.Correlation.GetProperties())
		put(n, "correlation", correlation)
	}
	if r.Action != "" {
		put(n, "action", textNode(r.Action))
	}
	putValues(n, "parameters", r.Parameters)
	return n
}

// showRule words a rule on one line.
func showRule(r *api.Rule) string {
	n := putRule(&yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}, r)
	if len(n.Content) == 0 {
		return "(selects every message)"
	}
	for _, part := range n.Content {
		if strings.Contains(part.Value, "'") { // or SQL's quotes would be doubled
			part.Style = yaml.DoubleQuotedStyle
		}
	}
	text, _ := render(n) // it fails only on text that is not UTF-8, which the broker refuses
	return strings.TrimSpace(string(text))
}

func putValues(n *yaml.Node, key string, values map[string]*api.Value) {
	if len(values) == 0 {
		return
	}
	all := mappingNode()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		put(all, name, valueNode(values[name]))
	}
	put(n, key, all)
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, textNode(key), value)
}

func mappingNode() *yaml.Node          { return &yaml.Node{Kind: yaml.MappingNode} }
func listNode() *yaml.Node             { return &yaml.Node{Kind: yaml.SequenceNode} }
func plainNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if text == "<<" || strings.ContainsFunc(text, unprintable) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func unprintable(r rune) bool { return !strconv.IsPrint(r) }
