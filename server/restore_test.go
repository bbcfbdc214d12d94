package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/backup"
	"github.com/busd/busd/client"
	"github.com/busd/busd/store"
)

const backupPatience = 30 * time.Second

// A site is a node with a client that talks only to it.
type site struct {
	*client.Client
	t    *testing.T
	node *Node
}

func openSite(t *testing.T, c Config, options ...client.Option) site {
	c.Listen = "127.0.0.1:0"
	node, err := Start(t.Context(), c)
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return site{t: t, node: node}.with(options...)
}

func (s site) with(options ...client.Option) site {
	c, err := client.New(s.node.Addr(), append(options, client.GivenAddressesOnly(), client.RetryFor(backupPatience))...)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	s.Client = c
	return s
}

// got returns a call's value, given that it has no error.
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func (s site) backUp() []byte {
	b := got(s.Backup(s.t.Context()))(s.t)
	defer b.Close()
	return got(io.ReadAll(b))(s.t)
}

func restored(t *testing.T, file []byte) (dir string) {
	dir = t.TempDir()
	got(Restore(t.Context(), bytes.NewReader(file), dir))(t)
	return dir
}

func (s site) queue(name string, settings ...client.Setting) {
	got(s.Queues().Create(s.t.Context(), name, settings...))(s.t)
}

func (s site) send(entity string, m *client.Message) client.SendResult {
	return got(s.Sender(entity).Send(s.t.Context(), m))(s.t)
}

func (s site) fetch() *client.Received {
	return got(s.Receiver("q").Fetch(s.t.Context(), 1, backupPatience))(s.t)[0]
}

func (s site) peek(entity string, options ...client.ReceiveOption) (all []*client.Stored) {
	for page := (&client.Page{}); ; {
		page = got(s.Peek(s.t.Context(), entity, page.Cursor, 1000, options...))(s.t)
		require.Empty(s.t, page.UnavailableFragments)
		if all = append(all, page.Messages...); len(page.Messages) == 0 {
			return all
		}
	}
}

func (s site) ids(entity string) (ids []string) {
	for _, m := range s.peek(entity) {
		ids = append(ids, m.ID)
	}
	return ids
}

func (s site) awaitTransfers(entity string, waiting uint64) {
	require.Eventually(s.t, func() bool {
		e, err := s.Entities().Get(s.t.Context(), entity)
		return err == nil && e.Counts.Active+e.Counts.Locked == 0 && e.Counts.Transfer == waiting
	}, backupPatience, 5*time.Millisecond)
}

func TestRestoreKeepsEverything(t *testing.T) {
	t.Parallel()
	ctx, clock := t.Context(), clockwork.NewFakeClock()
	old := openSite(t, Config{DataDir: t.TempDir(), Stores: 2, Clock: clock})
	old.queue("q", client.DedupWindow(24*time.Hour), client.MaxMessageSize(8<<20))
	for _, id := range []string{"done", "dead", "deferred", "retrying", "locked", "active"} {
		old.send("q", &client.Message{ID: id, Body: []byte(id), Properties: client.Properties{"n": client.ValueOf(int32(7))}})
	}
	require.NoError(t, old.fetch().Complete(ctx))
	require.NoError(t, old.fetch().DeadLetter(ctx, "why", "in full"))
	require.NoError(t, old.fetch().Defer(ctx))
	require.NoError(t, old.fetch().RetryAfter(ctx, time.Hour))
	token := old.fetch().Detach()
	old.send("q", &client.Message{ID: "scheduled", ScheduledAt: clock.Now().Add(time.Hour)})
	old.send("q", &client.Message{ID: "large", Body: bytes.Repeat([]byte("large"), 1<<20)})

	old.queue("sessions", client.Sessions(), client.Fragments(2))
	old.send("sessions", &client.Message{ID: "in session", SessionID: "s"})
	require.NoError(t, got(old.AcceptSession(ctx, "sessions", "s"))(t).SetState(ctx, []byte("state")))

	got(old.Topics().Create(ctx, "t", client.Fragments(2)))(t)
	got(old.Subscriptions("t").Create(ctx, "red", client.Rules(client.SQLRule("r", "sys.Label = 'red'"))))(t)
	old.send("t", &client.Message{ID: "red 1", Subject: "red", PartitionKey: "k"})

	old.queue("full", client.MaxSize(1))
	old.queue("via", client.ForwardTo("full"))
	for _, id := range []string{"a", "b", "c"} {
		old.send("via", &client.Message{ID: id})
	}
	old.awaitTransfers("via", 2)

	file := old.backUp()
	messages, dead := old.peek("q"), old.peek("q", client.DeadLetters())
	require.Len(t, messages, 6)
	require.Len(t, dead, 1)
	last := old.send("q", &client.Message{ID: "too late"})

	s := openSite(t, Config{DataDir: restored(t, file), Clock: clock})
	require.Equal(t, messages, s.peek("q"))
	require.Equal(t, dead, s.peek("q", client.DeadLetters()))
	require.NotEqual(t, got(old.Cluster().Status(ctx))(t).Id, got(s.Cluster().Status(ctx))(t).Id)

	require.Equal(t, "locked", s.fetch().ID)
	settling := got(s.node.broker.Settle(&api.SettleRequest{Entity: "q", Settlements: []*api.Settlement{{LockToken: token}}}))(t)
	require.ErrorIs(t, settling.Wait()[0].Error, api.ErrLockLost)
	require.True(t, s.send("q", &client.Message{ID: "done"}).Duplicate)
	require.Greater(t, s.send("q", &client.Message{ID: "new"}).Sequence, last.Sequence, "the original has used the next numbers")

	session := got(s.AcceptSession(ctx, "sessions", "s"))(t)
	require.Equal(t, "state", string(got(session.State(ctx))(t)))
	require.Equal(t, "in session", got(session.Fetch(ctx, 1, backupPatience))(t)[0].ID)

	s.send("t", &client.Message{ID: "blue", Subject: "blue", PartitionKey: "k"})
	s.send("t", &client.Message{ID: "red 2", Subject: "red", PartitionKey: "k"})
	require.Equal(t, []string{"red 1", "red 2"}, s.ids("t/subscriptions/red"))

	got(s.Queues().Update(ctx, "full", client.MaxSize(0)))(t)
	s.send("via", &client.Message{ID: "d"})
	s.awaitTransfers("via", 0)
	require.Equal(t, []string{"a", "b", "c", "d"}, s.ids("full"))
}

func TestRestoreForgetsSenders(t *testing.T) {
	t.Parallel()
	sendFirstFrame := func(s site, epoch uint64, id string) {
		frame := &api.SendFrame{
			Entity: "q", Sender: make([]byte, 16), Epoch: epoch, Number: 1, OldestUnanswered: 1,
			Messages: [][]byte{got((&api.Message{Id: id}).MarshalVT())(t)}, BatchSizes: []uint32{1},
		}
		results := got(got(got(s.node.broker.Sender(frame))(t).Send(frame))(t).Wait())(t)
		require.Nil(t, results[0].Error)
	}
	old := openSite(t, Config{DataDir: t.TempDir(), Stores: 1})
	old.queue("q")
	sendFirstFrame(old, 2, "before")
	s := openSite(t, Config{DataDir: restored(t, old.backUp())})
	sendFirstFrame(s, 1, "after")
	require.Equal(t, []string{"before", "after"}, s.ids("q"))
}

func TestKeysWorkAfterARestore(t *testing.T) {
	t.Parallel()
	const root = "a-root-key-that-is-long-enough"
	old := openSite(t, Config{DataDir: t.TempDir(), Stores: 1, RootKey: root}, client.AccessKey(root))
	old.queue("q")
	key := got(old.Keys("").Create(t.Context(), "shop", api.Right_RIGHT_SEND))(t)
	dir := restored(t, old.backUp())
	require.FileExists(t, filepath.Join(dir, securedName))

	stranger := openSite(t, Config{DataDir: dir})
	_, err := stranger.Backup(t.Context())
	require.ErrorIs(t, err, client.ErrUnauthenticated)
	shop := stranger.with(client.AccessKey("SharedAccessKeyName=shop;SharedAccessKey=" + key.Primary))
	shop.send("q", &client.Message{ID: "m"})
	_, err = shop.Backup(t.Context())
	require.ErrorIs(t, err, client.ErrPermissionDenied)
	require.Equal(t, []string{"m"}, stranger.with(client.AccessKey(root)).ids("q"))
}

// fingerprint describes all that is under a directory, with each file's time and contents.
func fingerprint(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if found[path] = ""; err == nil && entry.Type().IsRegular() {
			found[path] = fmt.Sprint(got(entry.Info())(t).ModTime(), sha256.Sum256(got(os.ReadFile(path))(t)))
		}
		return err
	}))
	return found
}

func smallBackup(t *testing.T) []byte {
	old := openSite(t, Config{DataDir: t.TempDir(), Stores: 2})
	old.queue("q", client.Fragments(2))
	for range 4 {
		old.send("q", &client.Message{Body: make([]byte, 1000)})
	}
	return old.backUp()
}

func TestRefusedRestoreLeavesNothing(t *testing.T) {
	t.Parallel()
	file := smallBackup(t)
	flipped := slices.Clone(file)
	flipped[len(file)-100] ^= 1
	// Its stores are on other disks.
	mounted, elsewhere := t.TempDir(), t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(mounted, "stores", "0", "lost+found"), 0o700))
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(mounted, "stores", "1")))
	for _, c := range []struct {
		file io.Reader
		want error
	}{
		{bytes.NewReader(file[:len(file)/2]), backup.ErrCut},
		{bytes.NewReader(file[:len(file)-1]), backup.ErrCut},
		{bytes.NewReader(flipped), backup.ErrDamaged},
		{strings.NewReader("queues: []\n"), backup.ErrNotBackup},
		{io.MultiReader(bytes.NewReader(file[:len(file)-100]), iotest.ErrReader(context.Canceled)), context.Canceled},
	} {
		before := fingerprint(t, mounted)
		_, err := Restore(t.Context(), c.file, mounted)
		require.ErrorIs(t, err, c.want)
		require.Equal(t, before, fingerprint(t, mounted))
		require.Empty(t, got(os.ReadDir(elsewhere))(t))
	}
	_, err := Restore(t.Context(), bytes.NewReader(flipped), filepath.Join(elsewhere, "not", "there"))
	require.ErrorIs(t, err, backup.ErrDamaged)
	require.Empty(t, got(os.ReadDir(elsewhere))(t))

	got(Restore(t.Context(), bytes.NewReader(file), mounted))(t)
	before := fingerprint(t, mounted)
	_, err = Restore(t.Context(), bytes.NewReader(file), mounted)
	require.ErrorContains(t, err, "a restore overwrites nothing")
	require.Equal(t, before, fingerprint(t, mounted))
}

func TestCheckFindsDamageAndChangesNothing(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	check := func() Checked {
		before := fingerprint(t, p.dir)
		checked := got(Check(p.dir))(t)
		require.Equal(t, before, fingerprint(t, p.dir))
		require.Len(t, checked.Stores, 3)
		return checked
	}
	whole := check()
	require.NoError(t, whole.Err())
	require.Equal(t, 1, whole.Entities)
	require.EqualValues(t, patientMessages, whole.Stores[1].Messages+whole.Stores[2].Messages)

	for _, pattern := range []string{"*.sst", "*.log", "MANIFEST-*"} {
		paths := got(filepath.Glob(filepath.Join(p.dir, "stores", "0", pattern)))(t)
		path := paths[len(paths)-1]
		data := got(os.ReadFile(path))(t)
		flipped := slices.Clone(data)
		flipped[20] ^= 1
		require.NoError(t, os.WriteFile(path, flipped, 0o600))
		found := check()
		require.ErrorIs(t, found.Stores[1].Fault, store.ErrDamaged)
		require.ErrorContains(t, found.Stores[1].Fault, filepath.Base(path))
		require.Equal(t, whole.Stores[2], found.Stores[2])
		require.NoError(t, os.WriteFile(path, data, 0o600))
	}
	p.start()
	_, err := Check(p.dir)
	require.ErrorContains(t, err, "only while busd is stopped")
	p.stop()
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, "stores", "1")))
	require.ErrorIs(t, check().Stores[2].Fault, store.ErrDamaged)
}
