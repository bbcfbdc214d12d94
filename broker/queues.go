package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
)

// CreateQueue makes a queue. Fragments on a store that is down are made when it returns.
func (b *Broker) CreateQueue(name string, chosen *api.QueueSettings) (queue *api.Queue, _ error) {
	if err := catalog.CheckName(name); err != nil {
		return nil, err
	}
	settings, err := catalog.NewSettings(chosen)
	if err != nil {
		return nil, err
	}
	err = b.change(func() error {
		if e, err := b.entity(name); err == nil {
			return api.ErrAlreadyExists.Withf("queue %q already exists", e.definition().Name)
		}
		if len(b.byID) >= api.MaxEntities { // only admin calls change the map
			return api.ErrLimitExceeded.Withf("there are %d entities, which is the limit", api.MaxEntities)
		}
		up, down := b.storesByHealth()
		err := b.put(&catalogpb.Entity{
			Name: strings.Clone(name), Settings: settings, Stores: b.catalog.Place(settings.GetFragments(), up, down),
		})
		if err == nil {
			queue, err = b.GetQueue(name)
		}
		return err
	})
	return queue, err
}

// UpdateQueue changes the settings that are set in chosen.
func (b *Broker) UpdateQueue(name string, chosen *api.QueueSettings) (*api.Queue, error) {
	e, err := b.edit(name, func(definition *catalogpb.Entity) (err error) {
		definition.Settings, err = catalog.ChangeSettings(definition.Settings, chosen)
		return err
	})
	if err != nil {
		return nil, err
	}
	return e.describe(), nil
}

// DeleteQueue removes a queue and its messages, and returns the fragments that must wait for their store.
func (b *Broker) DeleteQueue(name string) (pending []uint32, _ error) {
	e, err := b.edit(name, func(definition *catalogpb.Entity) error {
		definition.Deleted = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	return e.down(), nil
}

func (b *Broker) edit(name string, edit func(*catalogpb.Entity) error) (e *entity, _ error) {
	err := b.change(func() (err error) {
		if e, err = b.entity(name); err != nil {
			return err
		}
		definition := e.definition().CloneVT()
		if err := edit(definition); err != nil {
			return err
		}
		return b.put(definition)
	})
	return e, err
}

// GetQueue describes a queue.
func (b *Broker) GetQueue(name string) (*api.Queue, error) {
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	return e.describe(), nil
}

// pageFragments bounds a page of queues by the fragments that it describes.
const pageFragments = 4096

// ListQueues returns a page of the queues whose names come after the token.
func (b *Broker) ListQueues(token string) (*api.ListQueuesResponse, error) {
	if err := b.checkLoaded(); err != nil {
		return nil, err
	}
	b.mu.RLock()
	entities := maps.Clone(b.byName)
	b.mu.RUnlock()

	page, fragments := &api.ListQueuesResponse{}, 0
	for _, name := range slices.Sorted(maps.Keys(entities)) {
		if name <= token {
			continue
		}
		if fragments >= pageFragments {
			page.NextPageToken = catalog.Fold(page.Queues[len(page.Queues)-1].Name)
			break
		}
		page.Queues = append(page.Queues, entities[name].describe())
		fragments += int(entities[name].fragments())
	}
	return page, nil
}

func (e *entity) describe() *api.Queue {
	definition := e.definition()
	queue := &api.Queue{
		Name: definition.Name, Settings: definition.Settings, Counts: &api.Counts{},
		CreatedAt: timestamppb.New(time.UnixMicro(definition.Created)),
		UpdatedAt: timestamppb.New(time.UnixMicro(definition.Updated)),
	}
	for index := range e.fragments() {
		f := &api.Fragment{Id: index, Store: definition.Stores[index], Counts: &api.Counts{}}
		if leader := e.leader(index); leader != nil {
			f.Available, f.Counts = true, leader.Counts(e.id(index))
		}
		queue.Counts.Active += f.Counts.Active
		queue.Counts.Locked += f.Counts.Locked
		queue.Counts.DeadLetter += f.Counts.DeadLetter
		queue.Counts.Bytes += f.Counts.Bytes
		queue.Fragments = append(queue.Fragments, f)
	}
	return queue
}

// PurgeQueue removes the messages of a subqueue that are there and not locked.
func (b *Broker) PurgeQueue(ctx context.Context, name string, subqueue api.Subqueue) (*api.PurgeQueueResponse, error) {
	r, err := b.Receiver(name, subqueue)
	if err != nil {
		return nil, err
	}
	e := r.entity
	purged, errs := make([]uint64, e.fragments()), make([]*api.Error, e.fragments())
	var purging sync.WaitGroup
	for index := range e.fragments() {
		if leader := e.leader(index); leader == nil {
			errs[index] = e.unavailable(index)
		} else {
			purging.Go(func() { purged[index], errs[index] = leader.Purge(ctx, e.id(index), r.list) })
		}
	}
	purging.Wait()

	response := &api.PurgeQueueResponse{}
	for index, err := range errs {
		response.Purged += purged[index]
		switch {
		case err == nil:
		case errors.Is(err, api.ErrStoreUnavailable):
			response.UnavailableFragments = append(response.UnavailableFragments, uint32(index))
		default:
			return nil, err.Unsure()
		}
	}
	return response, nil
}
