package client

import (
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

type (
	// A Queue has its settings, its counts, and the state of each fragment.
	Queue = api.Queue
	// A Store has its state, and why it is not serving if it is not.
	Store = api.Store
)

// A Setting is one choice for [Client.CreateQueue] or [Client.UpdateQueue].
type Setting func(*api.QueueSettings)

// wireCount keeps a count that is out of range from wrapping into it.
func wireCount(n int) *uint32 { return new(uint32(min(max(int64(n), 0), math.MaxUint32))) }

// Fragments partitions a queue: 1 to 256, fixed at creation. With the default, 1,
// it is first in, first out.
func Fragments(n int) Setting { return func(s *api.QueueSettings) { s.Fragments = wireCount(n) } }

// LockDuration is how long a receiver has to settle a message: 1 s to 24 h; default 1 min.
func LockDuration(d time.Duration) Setting {
	return func(s *api.QueueSettings) { s.LockDuration = durationpb.New(d) }
}

// MaxDeliveries is how many failed deliveries dead-letter a message. Default 10.
func MaxDeliveries(n int) Setting {
	return func(s *api.QueueSettings) { s.MaxDeliveries = wireCount(n) }
}

// DedupWindow turns duplicate detection on, at creation, and sets how long an id
// is remembered: 1 s to 7 days.
func DedupWindow(d time.Duration) Setting {
	return func(s *api.QueueSettings) { s.DedupWindow = durationpb.New(d) }
}

// MaxMessageSize is the largest body in bytes: 1 KiB to 100 MiB; default 1 MiB.
func MaxMessageSize(bytes int) Setting {
	return func(s *api.QueueSettings) { s.MaxMessageBytes = wireCount(bytes) }
}

func collect(settings []Setting) *api.QueueSettings {
	all := &api.QueueSettings{}
	for _, set := range settings {
		set(all)
	}
	return all
}

// CreateQueue makes a queue, or returns [ErrAlreadyExists]. Names ignore case.
func (c *Client) CreateQueue(ctx context.Context, name string, settings ...Setting) (*Queue, error) {
	return invoke(ctx, c, c.admin.CreateQueue, &api.CreateQueueRequest{Name: name, Settings: collect(settings)}, onceOnly)
}

// UpdateQueue changes the settings given. Locks are kept.
func (c *Client) UpdateQueue(ctx context.Context, name string, settings ...Setting) (*Queue, error) {
	return invoke(ctx, c, c.admin.UpdateQueue, &api.UpdateQueueRequest{Name: name, Settings: collect(settings)}, repeatable)
}

// Queue describes a queue.
func (c *Client) Queue(ctx context.Context, name string) (*Queue, error) {
	return invoke(ctx, c, c.admin.GetQueue, &api.GetQueueRequest{Name: name}, repeatable)
}

// Queues describes every queue, in order of name.
func (c *Client) Queues(ctx context.Context) (queues []*Queue, _ error) {
	for request := (&api.ListQueuesRequest{}); ; {
		page, err := invoke(ctx, c, c.admin.ListQueues, request, repeatable)
		if err != nil {
			return nil, err
		}
		queues = append(queues, page.Queues...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return queues, nil
		}
	}
}

// PurgeQueue removes the messages that are there and not locked; with
// [DeadLetters], those of the dead-letter queue. Fragments that are down keep
// theirs, and are named in the response.
func (c *Client) PurgeQueue(ctx context.Context, name string, options ...ReceiveOption) (*api.PurgeQueueResponse, error) {
	request := &api.PurgeQueueRequest{Name: name, Subqueue: newReceiveOptions(options).subqueue}
	return invoke(ctx, c, c.admin.PurgeQueue, request, onceOnly)
}

// DeleteQueue removes a queue and all its messages. Fragments that are down are
// named in the response, and removed when they return.
func (c *Client) DeleteQueue(ctx context.Context, name string) (*api.DeleteQueueResponse, error) {
	return invoke(ctx, c, c.admin.DeleteQueue, &api.DeleteQueueRequest{Name: name}, onceOnly)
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
