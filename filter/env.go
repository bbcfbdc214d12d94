package filter

import (
	"fmt"
	"maps"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/busd/busd/api"
)

// An env is what a rule is evaluated in.
type env struct {
	Input
	properties   properties
	subscription uint64
	rule         string
	steps        int
	explain      bool
}

var emptyMessage = &api.Message{}

func newEnv(in *Input) env {
	e := env{Input: *in}
	if e.Message == nil {
		e.Message = emptyMessage
	}
	e.properties.values = e.Message.Properties
	return e
}

var errTooCostly = fmt.Errorf("the rule takes more than %d steps on this message", MaxSteps)

func (e *env) spend(steps int) error {
	if e.steps > MaxSteps-steps {
		e.steps = MaxSteps
		return errTooCostly
	}
	e.steps += steps
	return nil
}

// properties finds values by name, ignoring case. Among names that differ only
// in case the exact spelling wins, and else the one that sorts first.
type properties struct {
	values map[string]*api.Value
	// Searching needs no memory, so spellings is built only after maxSearched names were looked at.
	searched  int
	spellings map[string]string // by folded name
}

const maxSearched = 512

func (p *properties) find(name string) (spelling string, v *api.Value, found bool) {
	if v, found = p.values[name]; found {
		return name, v, true
	}
	if p.searched < maxSearched {
		p.searched += len(p.values)
		for other := range p.values {
			if strings.EqualFold(other, name) && (!found || other < spelling) {
				spelling, found = other, true
			}
		}
	} else {
		if p.spellings == nil {
			p.spellings = make(map[string]string, len(p.values))
			for other := range p.values {
				p.learn(other)
			}
		}
		spelling, found = p.spellings[fold(name)]
	}
	if !found {
		return name, nil, false
	}
	return spelling, p.values[spelling], true
}

func (p *properties) learn(name string) {
	folded := fold(name)
	if first, ok := p.spellings[folded]; !ok || name < first {
		p.spellings[folded] = name
	}
}

func (p *properties) set(name string, v *api.Value) {
	p.values[name] = v
	if p.spellings != nil {
		p.learn(name)
	}
}

// remove deletes every spelling of a name.
func (p *properties) remove(name string) {
	maps.DeleteFunc(p.values, func(other string, _ *api.Value) bool { return strings.EqualFold(other, name) })
	delete(p.spellings, fold(name))
}

// fold gives one text for all that [strings.EqualFold] finds equal.
func fold(name string) string { return strings.Map(foldRune, name) }

func foldRune(r rune) rune {
	if r >= utf8.RuneSelf {
		return leastFold(r)
	}
	if 'a' <= r && r <= 'z' {
		return r - 'a' + 'A'
	}
	return r
}

func leastFold(r rune) rune {
	least := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}
