package broker

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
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
	close(b.keys.Swap(&keysVersion{b.catalog.Keys(), make(chan struct{})}).replaced)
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
		if err == nil {
			b.publishKeys()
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
	return changeKeys(b, request.Entity, func(owner uint64) (*api.Key, error) { return b.catalog.CreateKey(owner, request) })
}

// RegenerateKey replaces one of a key's secrets.
func (b *Broker) RegenerateKey(request *api.RegenerateKeyRequest) (*api.Key, error) {
	return changeKeys(b, request.Entity, func(owner uint64) (*api.Key, error) { return b.catalog.RegenerateKey(owner, request) })
}

// DeleteKey removes a key.
func (b *Broker) DeleteKey(request *api.DeleteKeyRequest) (*api.DeleteKeyResponse, error) {
	return changeKeys(b, request.Entity, func(owner uint64) (*api.DeleteKeyResponse, error) {
		return &api.DeleteKeyResponse{}, b.catalog.DeleteKey(owner, request)
	})
}

// SetRootKey turns authentication on, or gives the root key a new primary secret.
// It needs the catalog's leader, so a start first asks [catalog.Keys.Root].
func (b *Broker) SetRootKey(request *catalogpb.SetRootKeyRequest) (*catalogpb.SetRootKeyResponse, error) {
	return changeKeys(b, "", func(uint64) (*catalogpb.SetRootKeyResponse, error) {
		changed, err := b.catalog.SetRootKey(request.Secret)
		return &catalogpb.SetRootKeyResponse{Changed: changed}, err
	})
}

// FoundAuthority records a certificate authority unless there is one, and returns the one that counts.
func (b *Broker) FoundAuthority(offered *catalogpb.Authority) (*catalogpb.Authority, error) {
	return changeKeys(b, "", func(uint64) (*catalogpb.Authority, error) { return b.catalog.FoundAuthority(offered) })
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
