package broker

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	"github.com/busd/busd/backup"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
)

// A backup is a view of the catalog and of each store, taken on their leaders. The
// views are of different moments, and fit together because nothing crosses between
// them meanwhile: every leader's node is held before the first view, and after the
// last it vouches that its hold and its offices have lasted. Otherwise the backup
// starts over. Only then are the views read.

const (
	// maxBackups bounds those under way through one node, since each keeps deleted data on disk.
	maxBackups = 4
	// viewPatience bounds the attempts to get the views, and viewRest lets transfers move between them.
	viewPatience = 15 * time.Second
	viewRest     = 200 * time.Millisecond
)

// A Backup has its views, and can be written once.
type Backup struct {
	backup.Header
	// MessageBytes is about how large it will be.
	MessageBytes uint64

	// groups are the catalog and then the stores. The catalog's leader is the first of leaders.
	groups  []uint32
	leaders []*backupLeader
}

// A backupLeader is a node, with the groups that it leads.
type backupLeader struct {
	conn   grpc.ClientConnInterface
	groups []uint32
	take   func(*pb.CopyStep) (*pb.Copied, error)
}

// Backup views every store, and fails if any is down. The views last until ctx ends, which it must.
func (b *Broker) Backup(ctx context.Context) (*Backup, error) {
	if !b.backups.TryAcquire(1) {
		return nil, api.ErrLimitExceeded.Withf("%d backups are under way through this node, which is the limit", maxBackups)
	}
	context.AfterFunc(ctx, func() { b.backups.Release(1) })
	for began := time.Now(); ; time.Sleep(viewRest) {
		k, err := b.planBackup()
		if err != nil {
			return nil, err.Withf("a backup needs every store, and %v", err)
		}
		if err = k.view(ctx, b); err == nil {
			return k, nil
		}
		if !err.Retryable || ctx.Err() != nil || time.Since(began) > viewPatience {
			return nil, err
		}
	}
}

func (b *Broker) planBackup() (*Backup, *api.Error) {
	k := &Backup{groups: []uint32{cluster.Catalog}}
	for id, described := range b.cluster.Describe().Stores {
		k.groups = append(k.groups, uint32(id))
		k.Stores++
		k.MessageBytes += described.MessageBytes
	}
	for _, id := range k.groups {
		route, err := b.cluster.Group(id).Await()
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(k.leaders, func(l *backupLeader) bool { return l.conn == route.Conn })
		if at < 0 {
			at, k.leaders = len(k.leaders), append(k.leaders, &backupLeader{conn: route.Conn})
		}
		k.leaders[at].groups = append(k.leaders[at].groups, id)
	}
	return k, nil
}

// view leaves nothing held, and after an error nothing viewed.
func (k *Backup) view(ctx context.Context, b *Broker) *api.Error {
	ctx, end := context.WithCancel(ctx)
	lapse := time.AfterFunc(holdTime, end) // for a node that hangs
	err := k.reachLeaders(ctx, b)
	if err == nil {
		err = k.takeViews()
	}
	if !lapse.Stop() {
		err = errHoldLapsed
	}
	if err != nil {
		end()
	}
	k.Taken = b.opts.Clock.Now()
	return backupFault(err)
}

func (k *Backup) takeViews() error {
	for _, kind := range []pb.CopyStep_Kind{pb.CopyStep_KIND_HOLD, pb.CopyStep_KIND_VIEW, pb.CopyStep_KIND_RELEASE} {
		// The catalog goes first: two backups then take turns, and no store is viewed before it stands still.
		copied, err := k.leaders[0].take(&pb.CopyStep{Kind: kind, Stores: k.leaders[0].groups})
		if err != nil {
			return err
		}
		if kind == pb.CopyStep_KIND_VIEW && int(copied.Stores) != k.Stores {
			return api.ErrStoreUnavailable.Withf("stores are being added")
		}
		var others errgroup.Group
		for _, l := range k.leaders[1:] {
			others.Go(func() error {
				_, err := l.take(&pb.CopyStep{Kind: kind, Stores: l.groups})
				return err
			})
		}
		if err := others.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (k *Backup) reachLeaders(ctx context.Context, b *Broker) error {
	for _, l := range k.leaders {
		if l.conn == nil {
			l.take = b.newCopying(ctx).take
			continue
		}
		stream, err := pb.NewCopierClient(l.conn).Copy(ctx)
		if err != nil {
			return err
		}
		l.take = func(step *pb.CopyStep) (*pb.Copied, error) {
			_ = stream.Send(step) // the cause comes from Recv
			return stream.Recv()
		}
	}
	return nil
}

// backupFault keeps the loss of another node from reading as the loss of this one.
func backupFault(err error) *api.Error {
	if e := api.AsError(err); !errors.Is(e, api.ErrUnavailable) && !errors.Is(e, api.ErrCanceled) {
		return e
	}
	return api.ErrStoreUnavailable.Withf("a node that leads a store was lost during the backup")
}

// Write streams the backup's file. Its error is w's, or an [*api.Error].
func (k *Backup) Write(w io.Writer) error {
	file, err := backup.NewWriter(w, k.Header)
	if err != nil {
		return err
	}
	for _, id := range k.groups {
		l := k.leaders[slices.IndexFunc(k.leaders, func(l *backupLeader) bool { return slices.Contains(l.groups, id) })]
		for {
			copied, err := l.take(&pb.CopyStep{Kind: pb.CopyStep_KIND_READ, Stores: []uint32{id}})
			if err != nil {
				return backupFault(err)
			}
			if len(copied.Part) == 0 {
				break
			}
			if err := file.Part(copied.Part); err != nil {
				return err
			}
		}
	}
	return file.Finish()
}
