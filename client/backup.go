package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
)

// A Backup is a consistent copy of all that a node or cluster holds, as the bytes of
// a file for `busd restore`. It has every message and key in the clear. Reading ends
// in [io.EOF] only once all of it has come; a copy that ends otherwise cannot be restored.
type Backup struct {
	// TakenAt is about when the stores were viewed. All that was acknowledged before the call is in it.
	TakenAt time.Time
	Stores  int
	// MessageBytes is a rough guide to its size.
	MessageBytes uint64

	client *Client
	stream api.Admin_BackupClient
	cancel context.CancelFunc
	unread []byte
	err    error
}

// Backup begins a backup, which must be closed. It needs Manage on the namespace,
// and fails with [ErrStoreUnavailable] while any store is down. Sends and receives
// go on meanwhile. ctx also bounds the reading.
func (c *Client) Backup(ctx context.Context) (*Backup, error) {
	return invoke(ctx, c, c.beginBackup, &api.BackupRequest{}, repeatable)
}

func (c *Client) beginBackup(ctx context.Context, request *api.BackupRequest, options ...grpc.CallOption) (*Backup, error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := c.admin.Backup(ctx, request, options...)
	var first *api.BackupChunk
	if err == nil {
		first, err = stream.Recv()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	info := first.Info
	return &Backup{
		TakenAt: info.GetTakenAt().AsTime(), Stores: int(info.GetStores()), MessageBytes: info.GetMessageBytes(),
		client: c, stream: stream, cancel: cancel, unread: first.Data,
	}, nil
}

// Read implements [io.Reader].
func (b *Backup) Read(into []byte) (int, error) {
	for len(b.unread) == 0 {
		if b.err != nil {
			return 0, b.err
		}
		chunk, err := b.stream.Recv()
		if b.unread, b.err = chunk.GetData(), err; err != nil && !errors.Is(err, io.EOF) {
			b.err = withOutcome(b.client.explain(err, true), false) // it changes nothing
		}
	}
	n := copy(into, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// Close lets the broker drop what has not been read.
func (b *Backup) Close() error {
	b.cancel()
	return nil
}
