package broker

import (
	"context"
	"io"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/store"
)

// holdTime is when a backup's hold lapses by itself.
const holdTime = 5 * time.Second

var errHoldLapsed = api.ErrStoreUnavailable.Withf("the stores could not all be viewed within %s", holdTime)

// A copying is one node's part in a backup. It lasts as long as its context.
type copying struct {
	*Broker
	ctx     context.Context
	held    context.Context
	release context.CancelFunc
	offices map[uint32]*store.Office
	views   map[uint32]*store.Export
}

func (b *Broker) newCopying(ctx context.Context) *copying {
	c := &copying{Broker: b, ctx: ctx, offices: map[uint32]*store.Office{}, views: map[uint32]*store.Export{}}
	c.held, c.release = context.WithTimeout(ctx, holdTime)
	return c
}

// copier serves other nodes' backups.
type copier struct {
	pb.UnsafeCopierServer
	broker *Broker
}

func (c copier) Copy(stream pb.Copier_CopyServer) error {
	work := c.broker.newCopying(stream.Context())
	for {
		step, err := stream.Recv()
		if err != nil {
			return err
		}
		copied, err := work.take(step)
		if err == nil {
			err = stream.Send(copied)
		}
		if err != nil {
			return err
		}
	}
}

func (c *copying) take(step *pb.CopyStep) (*pb.Copied, error) {
	if step.Kind == pb.CopyStep_KIND_HOLD {
		if c.crossings.Acquire(c.held, allCrossings) != nil {
			return nil, errHoldLapsed
		}
		context.AfterFunc(c.held, func() { c.crossings.Release(allCrossings) })
	}
	copied := &pb.Copied{}
	for _, id := range step.Stores {
		if err := c.takeOn(step.Kind, id, copied); err != nil {
			return nil, api.AsError(err).Withf("%s: %v", c.cluster.Group(id).Title(), err)
		}
	}
	if step.Kind == pb.CopyStep_KIND_RELEASE {
		defer c.release()
		if c.held.Err() != nil {
			return nil, errHoldLapsed
		}
	}
	return copied, nil
}

var errLeaderChanged = api.ErrStoreUnavailable.Withf("%v", store.ErrDeposed)

func (c *copying) takeOn(kind pb.CopyStep_Kind, id uint32, copied *pb.Copied) (err error) {
	switch kind {
	case pb.CopyStep_KIND_HOLD:
		if c.offices[id] = c.cluster.Group(id).Office(); c.offices[id] == nil {
			return errLeaderChanged
		}
	case pb.CopyStep_KIND_VIEW:
		if id == cluster.Catalog {
			c.admin.Lock()
			context.AfterFunc(c.held, c.admin.Unlock)
			copied.Stores = uint32(len(c.catalog.Layout().GetStores()))
		}
		c.views[id], err = c.offices[id].Export(c.ctx)
	case pb.CopyStep_KIND_RELEASE:
		// Another leader would not have been held.
		if office := c.offices[id]; !office.Confirmed() || office.Err() != nil {
			return errLeaderChanged
		}
	case pb.CopyStep_KIND_READ:
		if copied.Part, err = c.views[id].Next(); err == io.EOF { // not errors.Is: a fault of the disk may wrap it
			return nil
		}
	}
	if err != nil {
		return api.ErrStoreUnavailable.Withf("its replica has stopped: %v", err)
	}
	return nil
}
