package broker

import (
	"github.com/busd/busd/api"
)

// A quota is one request's claim on the room in an entity. Messages are taken
// while the entity is below its maximum size, so the last may pass it.
type quota struct {
	entity *entity
	// limit is 0 for none, and stored counts the fragments that are up.
	limit, stored, claimed int64
	// released is the entity's from before stored was read, so that what arrives later still counts.
	released int64
}

func (e *entity) quota() quota {
	q := quota{entity: e, limit: int64(min(e.settings().GetMaxSizeBytes(), 1<<62))}
	if q.limit > 0 {
		size := e.measure(q.limit)
		q.stored, q.released = size.stored, size.released
	}
	return q
}

func (q *quota) claim(bytes int) *api.Error {
	if q.limit == 0 {
		return nil
	}
	if size := q.stored + q.entity.claimed.Add(int64(bytes)) - q.released; size-int64(bytes) >= q.limit {
		q.entity.claimed.Add(-int64(bytes))
		return api.ErrEntityFull.Withf("%q is full: with this it would be %s; receive or purge messages, or raise max-size",
			q.entity.name(), api.OverLimit(int(size), int(q.limit)))
	}
	q.claimed += int64(bytes)
	return nil
}

// release is called once the fragments count the messages, or have refused them.
func (q *quota) release() {
	if q.claimed > 0 {
		q.entity.released.Add(q.claimed)
		q.claimed = 0
	}
}
