package api

import "fmt"

// The values of Settings.Partitioner that are not expressions.
const (
	ConsistentHash = "consistent"
	// Murmur2 agrees with Kafka's default partitioner.
	Murmur2 = "murmur2"
	// JavaHashCode agrees with Spring Cloud Stream's default, for keys that are strings.
	JavaHashCode = "java-hashcode"
	// SenderChooses has each message with a key name its fragment.
	SenderChooses = "sender"
)

// The values of Settings.Keyless.
const (
	RoundRobin = "round-robin"
	Sticky     = "sticky"
)

// StickySends is the least that a sticky sender stays on a fragment for. They fill one stored run.
const StickySends = 64

// MaxHotKeys is for each entity. Its pins are bounded by [MaxFragments].
const MaxHotKeys = 256

// Label names what a pin is for, as in: prefix "1001".
func (p *Pin) Label() string {
	if p.GetPrefix() {
		return fmt.Sprintf("prefix %.130q", p.GetKey())
	}
	return fmt.Sprintf("key %.130q", p.GetKey())
}

// Covers reports whether two pins are for the same keys.
func (p *Pin) Covers(other *Pin) bool {
	return p.GetKey() == other.GetKey() && p.GetPrefix() == other.GetPrefix()
}
