package client

import (
	"context"

	"github.com/busd/busd/api"
)

type (
	// An Entity is a queue, topic or subscription: its settings, its counts, and the state of each fragment.
	Entity = api.Entity
	// A Store has its state, and why it is not serving if it is not.
	Store = api.Store
)

// Entities manages the entities of one kind. Names ignore case.
type Entities struct {
	client *Client
	kind   api.Kind
	topic  string
}

// Queues manages queues.
func (c *Client) Queues() Entities { return Entities{client: c, kind: api.Kind_KIND_QUEUE} }

// Topics manages topics.
func (c *Client) Topics() Entities { return Entities{client: c, kind: api.Kind_KIND_TOPIC} }

// Subscriptions manages one topic's subscriptions, by their names within it.
// Everywhere else a subscription is called TOPIC/subscriptions/NAME.
func (c *Client) Subscriptions(topic string) Entities {
	return Entities{client: c, kind: api.Kind_KIND_SUBSCRIPTION, topic: topic}
}

// Entities manages entities of any kind, by their whole names. It creates a
// subscription if the name is one's, and else a queue.
func (c *Client) Entities() Entities { return Entities{client: c} }

func (e Entities) path(name string) string {
	if e.kind == api.Kind_KIND_SUBSCRIPTION {
		return api.SubscriptionName(e.topic, name)
	}
	return name
}

// Create makes an entity, or returns [ErrAlreadyExists].
func (e Entities) Create(ctx context.Context, name string, settings ...Setting) (*Entity, error) {
	chosen := collect(settings)
	if chosen.keys != nil {
		return nil, ErrInvalidArgument.Withf("adding and removing pins and hot keys is for Update; use Pins and HotKeys")
	}
	return invoke(ctx, e.client, e.client.admin.CreateEntity, &api.CreateEntityRequest{
		Name: e.path(name), Kind: e.kind, Settings: &chosen.Settings,
		Rules: chosen.rules, NoRules: chosen.ruled, ValidateOnly: chosen.validateOnly,
	}, onceOnly)
}

// Update changes the settings given. Locks are kept.
func (e Entities) Update(ctx context.Context, name string, settings ...Setting) (*Entity, error) {
	chosen := collect(settings)
	if chosen.ruled {
		return nil, ErrInvalidArgument.Withf("Rules is for Create; use ChangeRules")
	}
	return invoke(ctx, e.client, e.client.admin.UpdateEntity, &api.UpdateEntityRequest{
		Name: e.path(name), Kind: e.kind, Settings: &chosen.Settings, Keys: chosen.keys, ValidateOnly: chosen.validateOnly, Partition: chosen.partition,
	}, repeatable)
}

// Get describes an entity.
func (e Entities) Get(ctx context.Context, name string) (*Entity, error) {
	return invoke(ctx, e.client, e.client.admin.GetEntity, &api.GetEntityRequest{Name: e.path(name), Kind: e.kind}, repeatable)
}

// List describes them all, in order of name.
func (e Entities) List(ctx context.Context) (entities []*Entity, _ error) {
	for request := (&api.ListEntitiesRequest{Kind: e.kind, Topic: e.topic}); ; {
		page, err := invoke(ctx, e.client, e.client.admin.ListEntities, request, repeatable)
		if err != nil {
			return nil, err
		}
		entities = append(entities, page.Entities...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return entities, nil
		}
	}
}

// Purge removes the messages that are there and not locked or scheduled; with
// [DeadLetters], those of the dead-letter queue. On a topic it purges every
// subscription. Fragments that are down keep theirs, and are named in the response.
func (e Entities) Purge(ctx context.Context, name string, options ...ReceiveOption) (*api.PurgeEntityResponse, error) {
	return e.PurgeMatching(ctx, name, Selection{}, options...)
}

// Delete removes an entity and all that is in it. Fragments that are down are
// named in the response, and removed when they return.
func (e Entities) Delete(ctx context.Context, name string) (*api.DeleteEntityResponse, error) {
	return invoke(ctx, e.client, e.client.admin.DeleteEntity, &api.DeleteEntityRequest{Name: e.path(name), Kind: e.kind}, onceOnly)
}

// Stores describes the stores and the catalog.
func (c *Client) Stores(ctx context.Context) (*api.ListStoresResponse, error) {
	return invoke(ctx, c, c.admin.ListStores, &api.ListStoresRequest{}, repeatable)
}

// SetStoreEnabled takes a store out of service, or puts it back and waits for it
// to open or fail. The choice lasts through restarts.
func (c *Client) SetStoreEnabled(ctx context.Context, id uint32, enabled bool) (*Store, error) {
	return invoke(ctx, c, c.admin.SetStoreEnabled, &api.SetStoreEnabledRequest{Id: id, Enabled: enabled}, repeatable)
}
