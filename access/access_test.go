package access

import (
	"context"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/sas"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A rig is a keyless broker with the topic "t", whose key "own" has the secrets "one" and "two".
type rig struct {
	*broker.Broker
	*Guard
	clock *clockwork.FakeClock
}

func newRig(t testing.TB) rig {
	options := broker.Options{Dir: "/data", NodeID: "test", Stores: 1, FS: vfs.NewMem()}
	require.NoError(t, broker.Found(options))
	b := broker.Open(options)
	t.Cleanup(b.Close)
	require.NoError(t, b.AwaitStores(t.Context()))
	must(b.CreateEntity(&api.CreateEntityRequest{Name: "t", Kind: api.Kind_KIND_TOPIC}))
	must(b.CreateKey(&api.CreateKeyRequest{Entity: "t", Name: "own", Rights: []api.Right{Manage}, Primary: "one", Secondary: "two"}))
	r := rig{b, NewGuard(b, nil), clockwork.NewFakeClock()}
	r.Guard.clock = r.clock
	return r
}

func (r rig) secure() rig {
	must(r.SetRootKey(&catalogpb.SetRootKeyRequest{Secret: "root"}))
	return r
}

func (r rig) show(name, secret, path string) (*Grant, error) {
	return r.Authenticate(sas.Sign(name, secret, sas.Resource(path), r.clock.Now().Add(time.Hour)))
}

func cause(t *testing.T, ctx context.Context) error { //nolint:revive // t comes first in a test's helper
	select {
	case <-ctx.Done():
	case <-time.After(20 * time.Second):
		t.Fatal("the context did not end")
	}
	return context.Cause(ctx)
}

func TestWhatATokenCovers(t *testing.T) {
	r := newRig(t).secure()
	all := []string{Namespace, "t", "T", "t/subscriptions/s", "t/subscriptions/s2", "t/other", "t/other/subscriptions/s", "t2"}
	for _, c := range []struct {
		name, secret, path string
		covers             []string
	}{
		{api.RootKey, "root", "", all},
		{api.RootKey, "root", "T/", all[1:7]},
		{"OWN", "one", "t", all[1:5]},
		{"own", "two", "t/Subscriptions/s", all[3:4]},
	} {
		grant := must(r.show(c.name, c.secret, c.path))
		var covered []string
		for _, entity := range all {
			if grant.Check(entity, Send) == nil {
				covered = append(covered, entity)
			}
		}
		assert.Equal(t, c.covers, covered, c)
	}
	for _, path := range []string{"", "t2", "t/other"} {
		_, err := r.show("own", "one", path)
		assert.Equal(t, errWrongKey, err, "an entity's key signs for nothing else")
	}
	_, err := r.AuthenticateSecret("own", "one")
	assert.Equal(t, errWrongKey, err)

	listener := must(r.show("own", "one", "t/subscriptions/s"))
	assert.NoError(t, listener.CheckWork("t/subscriptions/s", &api.Work{Settlements: []*api.Settlement{{}}}))
	assert.ErrorIs(t, listener.CheckWork("t/subscriptions/s", &api.Work{Sends: []*api.Message{{}}}), api.ErrPermissionDenied, "that is to the topic")
}

func TestKeylessUntilTheRootKeyIsSet(t *testing.T) {
	r := newRig(t)
	anyone := must(r.Authenticate("whatever a client sends"))
	require.NoError(t, anyone.Check(Namespace, Manage))
	held, release := new(Connection).Hold(t.Context(), anyone)
	defer release()
	r.secure()
	assert.ErrorIs(t, cause(t, held), api.ErrUnauthenticated)
	assert.ErrorIs(t, anyone.Check("t", Send), api.ErrUnauthenticated)
}

func TestRequiredWithoutKeysAdmitsNoOne(t *testing.T) {
	r := newRig(t)
	r.Require()
	_, err := r.show("own", "one", "t")
	assert.ErrorContains(t, err, "--root-key")
}

func TestRevocationSparesTheOtherSecret(t *testing.T) {
	r := newRig(t).secure()
	one, two := must(r.show("own", "one", "t")), must(r.show("own", "two", "t"))
	var c Connection
	heldOne, release := c.Hold(t.Context(), one)
	defer release()
	heldTwo, release := c.Hold(t.Context(), two)
	defer release()

	must(r.RegenerateKey(&api.RegenerateKeyRequest{Entity: "t", Name: "own"}))
	assert.Equal(t, errRevoked, one.Check("t", Send))
	assert.Equal(t, errRevoked, cause(t, heldOne))
	assert.NoError(t, two.Check("t", Send))
	assert.NoError(t, heldTwo.Err())

	must(r.DeleteEntity(api.Kind_KIND_TOPIC, "t"))
	assert.Equal(t, errRevoked, cause(t, heldTwo))
}

func TestOnlyALaterTokenForTheSameResourceRenews(t *testing.T) {
	r := newRig(t).secure()
	var c Connection
	whole, releaseWhole := c.Hold(t.Context(), must(r.show(api.RootKey, "root", "")))
	narrow, releaseNarrow := c.Hold(t.Context(), must(r.show(api.RootKey, "root", "t")))
	require.NoError(t, r.clock.BlockUntilContext(t.Context(), 2))

	r.clock.Advance(30 * time.Minute)
	c.Renew(must(r.show(api.RootKey, "root", "t")))
	r.clock.Advance(31 * time.Minute)
	assert.ErrorIs(t, cause(t, whole), api.ErrTokenExpired)
	require.NoError(t, r.clock.BlockUntilContext(t.Context(), 1))
	assert.NoError(t, narrow.Err())

	r.clock.Advance(30 * time.Minute)
	assert.ErrorIs(t, cause(t, narrow), api.ErrTokenExpired)
	releaseWhole()
	releaseNarrow()
	assert.Empty(t, c.leases)
}
