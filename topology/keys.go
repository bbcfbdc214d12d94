package topology

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

// The settings that are lists: pins, hot keys and regions.

const pinsKey, hotKeysKey, regionsKey = "pins", "hot-keys", "regions"

func (s setting) isList() bool { return s.key == pinsKey || s.key == hotKeysKey || s.key == regionsKey }

func (p *problems) list(s setting, e entry, into *api.Settings) {
	switch {
	case e.value == nil:
	case isNull(e.value):
		p.addf(e.line, `%s is blank; write "%[1]s: []" to have none, or leave it out`, s.key)
	case s.key == regionsKey:
		into.Regions = p.regions(e)
	case e.value.Kind != yaml.SequenceNode:
		p.addf(e.line, `%s must be a list, whose items begin "- key: KEY"`, s.key)
	case s.key == pinsKey:
		into.Pins = &api.Pins{}
		for _, n := range e.value.Content {
			into.Pins.Items = append(into.Pins.Items, p.pin(n))
		}
	default:
		into.HotKeys = &api.HotKeys{}
		for _, n := range e.value.Content {
			into.HotKeys.Items = append(into.HotKeys.Items, p.hotKey(n))
		}
	}
}

// regions reads a list, or names with commas between them.
func (p *problems) regions(e entry) *api.Regions {
	items := []*yaml.Node{e.value}
	if e.value.Kind == yaml.SequenceNode {
		items = e.value.Content
	}
	var names []string
	for _, e.value = range items {
		text, _ := p.text(e)
		names = append(names, strings.Split(text, ",")...)
	}
	names, err := api.FoldRegions(names)
	if err != nil {
		p.addf(e.line, "%s: %v", regionsKey, err)
	}
	return &api.Regions{Items: names}
}

func (p *problems) pin(n *yaml.Node) *api.Pin {
	fields, pin := p.fields(n, "a pin", "key", "prefix", "fragments", "store"), &api.Pin{Fragments: 1}
	_, whole := fields["key"]
	prefix, isPrefix := fields["prefix"]
	if whole == isPrefix {
		p.addf(n.Line, "a pin needs a key or a prefix, and not both")
	}
	if delete(fields, "prefix"); isPrefix {
		fields["key"], pin.Prefix = prefix, true
	}
	p.scalars(fields, pin.ProtoReflect())
	return pin
}

func (p *problems) hotKey(n *yaml.Node) *api.HotKey {
	hot := &api.HotKey{}
	p.scalars(p.fields(n, "a hot key", "key", "fragments", "by"), hot.ProtoReflect())
	return hot
}

// scalars sets the fields that are named as their keys are.
func (p *problems) scalars(fields map[string]entry, into protoreflect.Message) {
	for key, e := range fields {
		text, ok := p.text(e)
		if !ok {
			continue
		}
		field := into.Descriptor().Fields().ByName(protoreflect.Name(key))
		if value, err := parseScalar(field, text); err != nil {
			p.addf(e.line, "%s: %v", key, err)
		} else {
			into.Set(field, value)
		}
	}
}

func countNode(n uint32) *yaml.Node { return plainNode(strconv.FormatUint(uint64(n), 10)) }

func (s setting) listNode(values *api.Settings) *yaml.Node {
	list := listNode()
	if s.key == regionsKey {
		for _, name := range values.GetRegions().GetItems() {
			list.Content = append(list.Content, textNode(name))
		}
		return list
	}
	item := func(kind, key string, fragments uint32) *yaml.Node {
		n := mappingNode()
		put(n, kind, textNode(key))
		put(n, "fragments", countNode(fragments))
		list.Content = append(list.Content, n)
		return n
	}
	if s.key == hotKeysKey {
		for _, hot := range values.GetHotKeys().GetItems() {
			if n := item("key", hot.Key, hot.Fragments); hot.By != "" {
				put(n, "by", textNode(hot.By))
			}
		}
		return list
	}
	for _, pin := range values.GetPins().GetItems() {
		kind := "key"
		if pin.Prefix {
			kind = "prefix"
		}
		if n := item(kind, pin.Key, max(pin.Fragments, 1)); pin.Store != nil {
			put(n, "store", countNode(*pin.Store))
		}
	}
	return list
}

// formatList words a list on one line, the same whatever the order of its items.
func (s setting) formatList(values *api.Settings) string {
	var items []string
	for _, n := range s.listNode(values).Content {
		n.Style = yaml.FlowStyle
		text, _ := render(n) // it fails only on text that is not UTF-8, which the broker refuses
		items = append(items, strings.TrimSpace(string(text)))
	}
	slices.Sort(items)
	return "[" + strings.Join(items, ", ") + "]"
}
