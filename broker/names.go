package broker

import (
	"maps"
	"slices"

	"github.com/busd/busd/api"
)

// EntityNames lists the folded names of a kind's entities in order, for callers that
// page by position. With a topic it lists only that one's subscriptions.
func (b *Broker) EntityNames(kind api.Kind, topicName string) ([]string, error) {
	var topic *entity
	err := b.checkLoaded()
	if topicName != "" {
		topic, err = b.entityOf(api.Kind_KIND_TOPIC, topicName)
	}
	if err != nil {
		return nil, err
	}
	b.mu.RLock()
	entities := maps.Clone(b.byName)
	b.mu.RUnlock()
	maps.DeleteFunc(entities, func(_ string, e *entity) bool { return e.definition().Kind != kind || topic != nil && e.topic != topic })
	return slices.Sorted(maps.Keys(entities)), nil
}

// Exists reports whether there is an entity of a name and kind.
func (b *Broker) Exists(kind api.Kind, name string) bool {
	_, err := b.entityOf(kind, name)
	return err == nil
}
