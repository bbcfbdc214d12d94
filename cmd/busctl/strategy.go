package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/busd/busd/api"
)

// strategyFlags are the settings that choose a key's fragment.
type strategyFlags struct {
	KeyExpr     *string `placeholder:"EXPR" help:"Compute each message's key, as in tenant, prefix(key, 4) or json('customer.id'). Fixed at creation."`
	Partitioner *string `placeholder:"NAME" help:"What turns a key into a fragment: consistent (default), murmur2 (as Kafka), java-hashcode (as Spring Cloud Stream), sender, or an expression such as 'number(key) % fragments'. Fixed at creation."`
}

type pinView struct {
	Key       string  `json:"key"`
	Prefix    bool    `json:"prefix"`
	Fragments uint32  `json:"fragments"`
	Store     *uint32 `json:"store,omitzero"`
}

func viewPin(pin *api.Pin) *pinView {
	if pin == nil {
		return nil
	}
	return &pinView{pin.Key, pin.Prefix, max(pin.Fragments, 1), pin.Store}
}

func (p *pinView) label() string { return (&api.Pin{Key: p.Key, Prefix: p.Prefix}).Label() }

// remark ends the line of a fragment, which may have no pin.
func (p *pinView) remark() string {
	if p == nil {
		return ""
	}
	return "for the " + p.label()
}

func (p *pinView) String() string {
	text := fmt.Sprintf("%s on %s", p.label(), plural(int(p.Fragments), "fragment"))
	if p.Store != nil {
		text += fmt.Sprint(" of store ", *p.Store)
	}
	return text
}

type hotKeyView struct {
	Key       string `json:"key"`
	Fragments uint32 `json:"fragments"`
	By        string `json:"by,omitzero"`
}

func viewHotKey(hot *api.HotKey) hotKeyView { return hotKeyView{hot.Key, hot.Fragments, hot.By} }

func (h hotKeyView) String() string {
	order := "without order"
	if h.By != "" {
		order = "by " + h.By
	}
	return fmt.Sprintf("%q over %d fragments %s", h.Key, h.Fragments, order)
}

func viewStrategy(s *api.Settings) (view settingsView) {
	if s.Fragments == nil {
		return nil
	}
	view = append(view, viewSetting("key_expr", s.KeyExpr, showText)...)
	view = append(view, viewSetting("partitioner", s.Partitioner, showText)...)
	view = append(view, viewSetting("keyless", s.Keyless, showText)...)
	view = append(view, viewList("regions", s.GetRegions().GetItems(), func(name string) regionName { return regionName(name) }))
	view = append(view, viewSetting("region_by", s.RegionBy, showText)...)
	view = append(view, viewSetting("partition_group", s.PartitionGroup, showText)...)
	return append(view, viewList("pins", s.GetPins().GetItems(), viewPin), viewList("hot_keys", s.GetHotKeys().GetItems(), viewHotKey))
}

func viewList[Item any, View fmt.Stringer](name string, items []Item, viewItem func(Item) View) settingView {
	views, texts := make([]View, len(items)), make([]string, len(items))
	for i, item := range items {
		views[i] = viewItem(item)
		texts[i] = views[i].String()
	}
	list, _ := jsonLine(views) // the broker has checked that the text is UTF-8
	return settingView{name: name, list: list, text: cmp.Or(strings.Join(texts, "; "), "-")}
}
