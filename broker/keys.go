package broker

import (
	"context"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
)

type keysVersion struct {
	keys     *catalog.Keys // nil until the catalog has been read
	replaced chan struct{}
}

// Keys returns the keys, or why they are not known yet, and a channel that is closed when there are newer.
func (b *Broker) Keys() (_ *catalog.Keys, replaced <-chan struct{}, _ error) {
	current := b.keys.Load()
	if current.keys == nil {
		if err := b.checkLoaded(); err != nil {
			return nil, current.replaced, err
		}
		current = b.keys.Load()
	}
	return current.keys, current.replaced, nil
}

// publishKeys makes the catalog's keys those that requests see. It must be called
// with admin held, and before loaded is first set.
func (b *Broker) publishKeys() {
	if keys := b.catalog.Keys(); keys != b.keys.Load().keys {
		close(b.keys.Swap(&keysVersion{keys, make(chan struct{})}).replaced)
	}
}

// keyOwner gives the id of the queue or topic with a name or, for "", of the namespace.
func (b *Broker) keyOwner(name string) (uint64, error) {
	if name == "" {
		return catalog.Namespace, nil
	}
	e, err := b.entity(name)
	if err != nil {
		return 0, err
	}
	if e.topic != nil {
		return 0, api.ErrNotAllowed.Withf("a subscription has no keys; those of %q cover it", e.topic.name())
	}
	return e.definition().Id, nil
}

func changeKeys[Response any](b *Broker, entity string, change func(owner uint64) (*Response, error)) (response *Response, _ error) {
	err := b.change(func() error {
		owner, err := b.keyOwner(entity)
		if err == nil {
			response, err = change(owner)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// CreateKey adds a key to the namespace, a queue or a topic.
func (b *Broker) CreateKey(request *api.CreateKeyRequest) (*api.Key, error) {
	return askCatalog(b, cluster.OnceOnly, request, host.CreateKey, pb.HostClient.CreateKey)
}

func (h host) CreateKey(_ context.Context, request *api.CreateKeyRequest) (*api.Key, error) {
	return changeKeys(h.Broker, request.Entity, func(owner uint64) (*api.Key, error) { return h.catalog.CreateKey(owner, request) })
}

// RegenerateKey replaces one of a key's secrets.
func (b *Broker) RegenerateKey(request *api.RegenerateKeyRequest) (*api.Key, error) {
	return askCatalog(b, cluster.OnceOnly, request, host.RegenerateKey, pb.HostClient.RegenerateKey)
}

func (h host) RegenerateKey(_ context.Context, request *api.RegenerateKeyRequest) (*api.Key, error) {
	return changeKeys(h.Broker, request.Entity, func(owner uint64) (*api.Key, error) { return h.catalog.RegenerateKey(owner, request) })
}

// DeleteKey removes a key.
func (b *Broker) DeleteKey(request *api.DeleteKeyRequest) (*api.DeleteKeyResponse, error) {
	return askCatalog(b, cluster.OnceOnly, request, host.DeleteKey, pb.HostClient.DeleteKey)
}

func (h host) DeleteKey(_ context.Context, request *api.DeleteKeyRequest) (*api.DeleteKeyResponse, error) {
	return changeKeys(h.Broker, request.Entity, func(owner uint64) (*api.DeleteKeyResponse, error) {
		return &api.DeleteKeyResponse{}, h.catalog.DeleteKey(owner, request)
	})
}

// SetRootKey turns authentication on, or gives the root key a new primary secret.
// It needs the catalog's leader, so a start first asks [catalog.Keys.Root].
func (b *Broker) SetRootKey(request *catalogpb.SetRootKeyRequest) (*catalogpb.SetRootKeyResponse, error) {
	return askCatalog(b, cluster.Repeatable, request, host.SetRootKey, pb.HostClient.SetRootKey)
}

func (h host) SetRootKey(_ context.Context, request *catalogpb.SetRootKeyRequest) (*catalogpb.SetRootKeyResponse, error) {
	return changeKeys(h.Broker, "", func(uint64) (*catalogpb.SetRootKeyResponse, error) {
		changed, err := h.catalog.SetRootKey(request.Secret)
		return &catalogpb.SetRootKeyResponse{Changed: changed}, err
	})
}

// FoundAuthority records a certificate authority unless there is one, and returns the one that counts.
func (b *Broker) FoundAuthority(offered *catalogpb.Authority) (*catalogpb.Authority, error) {
	return askCatalog(b, cluster.Repeatable, offered, host.FoundAuthority, pb.HostClient.FoundAuthority)
}

func (h host) FoundAuthority(_ context.Context, offered *catalogpb.Authority) (*catalogpb.Authority, error) {
	return changeKeys(h.Broker, "", func(uint64) (*catalogpb.Authority, error) { return h.catalog.FoundAuthority(offered) })
}

// ListKeys lists keys without their secrets, or reveals one.
func (b *Broker) ListKeys(request *api.ListKeysRequest) (*api.ListKeysResponse, error) {
	keys, _, err := b.Keys()
	if err == nil {
		_, err = b.keyOwner(request.Entity)
	}
	if err != nil {
		return nil, err
	}
	listed := keys.Of(request.Entity)
	if request.Reveal != "" {
		k := catalog.FindKey(listed, request.Reveal)
		if k == nil {
			return nil, catalog.NoSuchKey(request.Entity)
		}
		return &api.ListKeysResponse{Keys: []*api.Key{k}}, nil
	}
	if request.Entity == "" {
		listed = keys.All()
	}
	response := &api.ListKeysResponse{}
	for _, k := range listed {
		k = k.CloneVT()
		k.Primary, k.Secondary = "", ""
		response.Keys = append(response.Keys, k)
	}
	return response, nil
}
