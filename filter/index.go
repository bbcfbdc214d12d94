package filter

import (
	"cmp"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
)

// A Copy is what a message yields for a subscription.
type Copy struct {
	Subscription uint64
	// Edited is nil for the plain copy. Else it is the message after a rule's action,
	// with RuleName and without its body. It shares no memory with the input.
	Edited *api.Message
	// Err is the failure of the subscription's first rule that failed. Such a Copy
	// comes once, after the copies of the other rules.
	Err *Failure
}

// An Index holds one topic's rules. It is not safe for concurrent use.
//
// A rule that needs a property to equal a constant is filed under a hash of
// both. Most others can be screened. Either only nominates rules: each is then evaluated in full.
type Index struct {
	subscriptions map[uint64][]entry
	buckets       map[uint64]bucket
	// fields and names count the filed rules by property, the latter by its name's hash.
	fields []fieldUse
	names  map[uint64]int
	// read counts all the rules likewise, and readAny those that may read any property.
	read    map[uint64]int
	readAny int
	// unfiled rules are each in a screen or else in always, unless stale is set.
	unfiled bucket
	stale   bool
	screens screens
	always  []*entry

	// Match's scratch space.
	env        env
	candidates []*entry
}

type fieldUse struct {
	field *field
	name  uint64
	rules int
}

type entry struct {
	subscription uint64
	order        int
	rule         *Rule
	// property and key are what the rule is filed under; property is nil if it is not.
	property *property
	key      uint64
	slot     int // in its bucket
}

func inOrder(a, b *entry) int {
	if a.subscription != b.subscription {
		return cmp.Compare(a.subscription, b.subscription)
	}
	return a.order - b.order
}

type bucket []*entry

func (b bucket) with(n *entry) bucket {
	n.slot = len(b)
	return append(b, n)
}

func (b bucket) without(n *entry) bucket {
	last := len(b) - 1
	b[n.slot] = b[last]
	b[n.slot].slot = n.slot
	return slices.Delete(b, last, last+1)
}

// NewIndex returns an index with no subscriptions.
func NewIndex() *Index {
	return &Index{subscriptions: map[uint64][]entry{}, buckets: map[uint64]bucket{}, names: map[uint64]int{}, read: map[uint64]int{}}
}

// Set replaces a subscription's rules.
func (x *Index) Set(subscription uint64, rules []*Rule) {
	x.Remove(subscription)
	entries := make([]entry, len(rules))
	x.subscriptions[subscription] = entries
	for i, rule := range rules {
		entries[i] = entry{subscription: subscription, order: i, rule: rule}
		x.file(&entries[i])
		x.countReads(rule, 1)
	}
}

// file puts a rule under that one of its equalities which the fewest others share.
func (x *Index) file(n *entry) {
	fewest := math.MaxInt
	for _, term := range conjuncts(n.rule.filter) {
		if p, op, v := against(term); op == equal {
			key := p.hash() ^ v.hash()
			if sharing := len(x.buckets[key]); sharing < fewest {
				fewest, n.property, n.key = sharing, p, key
			}
		}
	}
	if n.property == nil {
		x.unfiled = x.unfiled.with(n)
		x.stale = true
		return
	}
	x.buckets[n.key] = x.buckets[n.key].with(n)
	x.count(n.property, 1)
}

// Remove forgets a subscription.
func (x *Index) Remove(subscription uint64) {
	entries := x.subscriptions[subscription]
	delete(x.subscriptions, subscription)
	for i := range entries {
		n := &entries[i]
		x.countReads(n.rule, -1)
		if n.property == nil {
			x.unfiled = x.unfiled.without(n)
			x.stale = true
			continue
		}
		if x.buckets[n.key] = x.buckets[n.key].without(n); len(x.buckets[n.key]) == 0 {
			delete(x.buckets, n.key)
		}
		x.count(n.property, -1)
	}
}

func (x *Index) count(p *property, change int) {
	name := p.hash()
	if p.field == nil {
		tally(x.names, name, change)
		return
	}
	i := slices.IndexFunc(x.fields, func(use fieldUse) bool { return use.field == p.field })
	if i < 0 {
		x.fields = append(x.fields, fieldUse{p.field, name, change})
	} else if x.fields[i].rules += change; x.fields[i].rules == 0 {
		x.fields = slices.Delete(x.fields, i, i+1)
	}
}

func (x *Index) countReads(rule *Rule, change int) {
	if rule.reads.any {
		x.readAny += change
	}
	for _, name := range rule.reads.hashes {
		tally(x.read, name, change)
	}
}

func tally(counts map[uint64]int, name uint64, change int) {
	if counts[name] += change; counts[name] == 0 {
		delete(counts, name)
	}
}

// Reads reports whether a rule may read a property. [Index.Match] does the same without the others.
func (x *Index) Reads(name []byte) bool { return x.readAny > 0 || x.read[hashName(string(name))] > 0 }

// Match appends the copies that a message yields: in order of subscription id,
// then the plain copy before those of actions, then in rule order.
func (x *Index) Match(in *Input, into []Copy) []Copy {
	x.env = newEnv(in)
	x.sortUnfiled()
	filed, unfiled := x.nominate(), x.always
	first := len(into) // of the current subscription's copies
	for len(filed)+len(unfiled) > 0 {
		var n *entry
		if len(filed) == 0 || len(unfiled) > 0 && inOrder(unfiled[0], filed[0]) < 0 {
			n, unfiled = unfiled[0], unfiled[1:]
		} else {
			n, filed = filed[0], filed[1:]
		}
		if n.subscription != x.env.subscription {
			x.env.subscription, first = n.subscription, len(into)
		}
		c := Copy{Subscription: n.subscription}
		if n.rule.filter != nil || n.rule.action != nil {
			var selected outcome
			if selected, c.Edited, c.Err = n.rule.apply(&x.env); c.Err == nil && !selected.selects() {
				continue
			}
		}
		if first == len(into) {
			into = append(into, c)
		} else {
			into = place(into, first, c)
		}
	}
	x.env = env{} // lets go of the message
	return into
}

// place adds c to the copies of its subscription, which are copies[first:] and not empty.
func place(copies []Copy, first int, c Copy) []Copy {
	last := len(copies) - 1
	switch failed := copies[last].Err != nil; {
	case c.Edited == nil && c.Err == nil:
		if copies[first] == c {
			return copies
		}
		return slices.Insert(copies, first, c)
	case !failed:
		return append(copies, c)
	case c.Edited != nil:
		return slices.Insert(copies, last, c)
	}
	return copies
}

// nominate gives, in order, the filed and screened rules that may select the message.
func (x *Index) nominate() []*entry {
	clear(x.candidates)
	x.candidates = x.candidates[:0]
	for _, use := range x.fields {
		x.probe(use.name, use.field.get(&x.env.Input))
	}
	if len(x.names) > 0 {
		for name, v := range x.env.Message.Properties {
			if hash := hashName(name); x.names[hash] > 0 {
				x.probe(hash, load(v))
			}
		}
	}
	for _, s := range x.screens {
		v, _ := s.property.eval(&x.env) // a plain property cannot fail
		x.candidates = s.sift(v, x.candidates)
	}
	if len(x.candidates) > 1 {
		slices.SortFunc(x.candidates, inOrder)
		x.candidates = slices.Compact(x.candidates) // two spellings of a name, or two equal values of a list, nominate a rule twice
	}
	return x.candidates
}

func (x *Index) probe(name uint64, v value) {
	x.candidates = append(x.candidates, x.buckets[name^v.hash()]...)
}

func (x *Index) sortUnfiled() {
	if !x.stale {
		return
	}
	x.stale, x.screens, x.always = false, screens{}, nil
	for _, n := range slices.SortedFunc(slices.Values(x.unfiled), inOrder) {
		if !x.screens.add(n) {
			x.always = append(x.always, n)
		}
	}
}

func (p *property) hash() uint64 {
	if p.field != nil {
		return ^hashName(p.field.name)
	}
	return hashName(p.name)
}

// hashName is FNV-1a over the folded characters, which spares making the folded name.
func hashName(name string) uint64 {
	hash := uint64(14695981039346656037)
	for _, r := range name {
		hash = (hash ^ uint64(foldRune(r))) * 1099511628211
	}
	return hash
}

// hash is the same for equal values. An integer equals the double that it rounds to.
func (v value) hash() uint64 {
	switch {
	case v.kind == text || v.kind == binary:
		return xxhash.Sum64String(v.text)
	case !v.numeric():
		return v.bits<<30 ^ uint64(v.nanos)
	case v.float() == 0: // of either sign
		return 0
	}
	return math.Float64bits(v.float())
}
