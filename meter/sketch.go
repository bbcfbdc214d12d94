package meter

import (
	"strings"
	"unicode/utf8"
)

const (
	// sketchKeys is how many keys a sketch follows. Any with more than 1/64 of the weight is among them.
	sketchKeys = 64
	// maxKeyBytes is how much of a key is kept.
	maxKeyBytes = 128
)

// A sketch finds the heavy keys of a stream, by Metwally's Space-Saving algorithm.
type sketch []counter

type counter struct {
	key      string
	fragment uint32
	// inherited is the part of weight that may be other keys'.
	weight, inherited float64
	// samples is how many sends the rest stands for. It fades with them.
	samples float64
}

// minSamples keeps one send that happened to be looked at from passing for many.
const minSamples = 3

func (c counter) own() float64 { return c.weight - c.inherited }

// credible reports whether the key was seen often, or while most sends were looked at.
func (c counter) credible() bool { return c.samples >= minSamples || c.own() < 1.5*c.samples }

func (s *sketch) add(key string, fragment uint32, weight float64) {
	key = Clip(key, maxKeyBytes)
	lightest := 0
	for i := range *s {
		c := &(*s)[i]
		if c.key == key {
			c.fragment, c.weight, c.samples = fragment, c.weight+weight, c.samples+1
			return
		}
		if c.weight < (*s)[lightest].weight {
			lightest = i
		}
	}
	added := counter{key: strings.Clone(key), fragment: fragment, weight: weight, samples: 1} // or it would pin a frame
	if len(*s) < sketchKeys {
		*s = append(*s, added)
		return
	}
	added.inherited = (*s)[lightest].weight
	added.weight += added.inherited
	(*s)[lightest] = added
}

func (s sketch) scale(by float64) {
	for i := range s {
		s[i].weight *= by
		s[i].inherited *= by
		s[i].samples *= by
	}
}

// Clip cuts text to so many bytes, between characters, and marks the cut.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	for bytes > 0 && !utf8.RuneStart(text[bytes]) {
		bytes--
	}
	return text[:bytes] + "…"
}
