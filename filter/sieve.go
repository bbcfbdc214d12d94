package filter

import (
	"math"
	"slices"
	"strings"
)

// A screen has the rules that each need something of one property, other than an
// equality. Passing a value through their sieves costs far less than evaluating them.
type screen struct {
	property *property
	ranges   []sieve[[2]float64]
	parts    parts
	// lists has each rule under the hash of each value that it takes.
	lists map[uint64][]*entry
}

// A sieve is what a rule needs: a number within bounds, or text with a part in it.
type sieve[T any] struct {
	needs T
	rule  *entry
}

// sift adds the rules that may select a value, or fail on it.
func (s *screen) sift(v value, candidates []*entry) []*entry {
	if !v.known() {
		return candidates
	}
	number, numeric := v.float(), v.numeric()
	for i := range s.ranges {
		// Rounding keeps order, so no integer within its bounds falls outside them.
		if r := &s.ranges[i]; !numeric || r.needs[0] <= number && number <= r.needs[1] {
			candidates = append(candidates, r.rule)
		}
	}
	return append(s.parts.sift(v, candidates), s.lists[v.hash()]...)
}

// parts has the rules that need a part of a text.
type parts struct {
	all    []sieve[stretch]
	byText map[string][]*entry
	// lengths are those that the parts have, and affordable is the least of theirs.
	lengths    []int
	affordable int
}

func (p *parts) add(part stretch, rule *entry) {
	if p.all == nil {
		p.byText, p.affordable = map[string][]*entry{}, part.affordable
	}
	p.all, p.affordable = append(p.all, sieve[stretch]{part, rule}), min(p.affordable, part.affordable)
	p.byText[part.text] = append(p.byText[part.text], rule)
	if !slices.Contains(p.lengths, len(part.text)) {
		p.lengths = append(p.lengths, len(part.text))
	}
}

// sift looks for each rule's part in the text or, if the text has fewer parts, for each of those among the rules.
func (p *parts) sift(v value, candidates []*entry) []*entry {
	if v.kind != text || len(v.text) > p.affordable || len(v.text)*len(p.lengths) >= len(p.all) {
		for _, s := range p.all {
			if v.kind != text || len(v.text) > s.needs.affordable || strings.Contains(v.text, s.needs.text) {
				candidates = append(candidates, s.rule)
			}
		}
		return candidates
	}
	for _, length := range p.lengths {
		for at := 0; at+length <= len(v.text); at++ {
			part := v.text[at : at+length]
			if rules := p.byText[part]; rules != nil && strings.Index(v.text, part) == at { // once, however often it is there
				candidates = append(candidates, rules...)
			}
		}
	}
	return candidates
}

// screens are by property, as rules spell it.
type screens map[property]*screen

func (all screens) of(p *property) *screen {
	key := property{field: p.field, name: p.name}
	if all[key] == nil {
		all[key] = &screen{property: p, lists: map[uint64][]*entry{}}
	}
	return all[key]
}

// add reports whether a rule has a term that can be sieved. Which is chosen
// depends on the rule alone, so that every replica skips the same rules.
func (all screens) add(n *entry) bool {
	terms := conjuncts(n.rule.filter)
	for _, term := range terms {
		if p, _ := boundsOf(term); p != nil {
			s := all.of(p)
			s.ranges = append(s.ranges, sieve[[2]float64]{narrowest(p, terms), n})
			return true
		}
		if p, part := partOf(term); p != nil {
			all.of(p).parts.add(part, n)
			return true
		}
		if p, hashes := listOf(term); p != nil {
			s := all.of(p)
			for _, hash := range hashes {
				s.lists[hash] = append(s.lists[hash], n)
			}
			return true
		}
	}
	return false
}

// conjuncts lists the terms that must each be true for c to be.
func conjuncts(c condition) (terms []condition) {
	j, ok := c.(*junction)
	if !ok || j.or {
		return []condition{c}
	}
	for _, term := range j.terms {
		terms = append(terms, conjuncts(term)...)
	}
	return terms
}

// against reads a term as "property op constant", whichever side each is on.
func against(term condition) (p *property, op relation, v value) {
	c, ok := term.(*comparison)
	if !ok {
		return nil, 0, v
	}
	left, right, op := c.left, c.right, c.op
	if isConstant(left) {
		left, right = right, left
		if sides := op & (less | greater); sides == less || sides == greater {
			op ^= less | greater
		}
	}
	fixed, ok := right.(*constant)
	if p, _ = left.(*property); !ok || p == nil {
		return nil, 0, v
	}
	return p, op, fixed.value
}

func boundsOf(term condition) (_ *property, bounds [2]float64) {
	p, op, v := against(term)
	switch {
	case p == nil || op == unequal || !v.numeric() || math.IsNaN(v.float()):
		return nil, bounds
	case op&less != 0:
		return p, [2]float64{math.Inf(-1), v.float()}
	default:
		return p, [2]float64{v.float(), math.Inf(1)}
	}
}

func narrowest(of *property, terms []condition) [2]float64 {
	least, most := math.Inf(-1), math.Inf(1)
	for _, term := range terms {
		if p, bounds := boundsOf(term); p != nil && p.field == of.field && p.name == of.name {
			least, most = max(least, bounds[0]), min(most, bounds[1])
		}
	}
	return [2]float64{least, most}
}

// A stretch is the longest part of a LIKE's pattern that has no wildcard.
type stretch struct {
	text string
	// affordable is the length of text beyond which the pattern may run out of steps, and so fail.
	affordable int
}

func partOf(term condition) (p *property, longest stretch) {
	l, ok := term.(*like)
	if !ok || l.negated || l.compiled == nil {
		return nil, longest
	}
	longest.affordable = MaxSteps/(len(l.compiled)+2) - 1
	var part []rune
	for _, r := range append(slices.Clip(l.compiled), anyRun) {
		if r >= 0 {
			part = append(part, r)
			continue
		}
		if text := string(part); len(text) > len(longest.text) {
			longest.text = text
		}
		part = part[:0]
	}
	p, _ = l.operands[0].(*property)
	return p, longest
}

func listOf(term condition) (p *property, hashes []uint64) {
	m, ok := term.(*membership)
	if !ok || m.negated {
		return nil, nil
	}
	for _, item := range m.list {
		c, ok := item.(*constant)
		if !ok {
			return nil, nil
		}
		hashes = append(hashes, c.hash())
	}
	p, _ = m.operand.(*property)
	return p, hashes
}
