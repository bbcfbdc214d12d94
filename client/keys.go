package client

import (
	"context"

	"github.com/busd/busd/api"
)

type (
	// A Key has a name, rights, and two secrets, so that one can be in use while the other is replaced.
	Key = api.Key
	// A Right is something that a key allows.
	Right = api.Right
)

// The rights. Manage includes the others, and Monitor is for reading /metrics and stats.
const (
	RightSend    = api.Right_RIGHT_SEND
	RightListen  = api.Right_RIGHT_LISTEN
	RightManage  = api.Right_RIGHT_MANAGE
	RightMonitor = api.Right_RIGHT_MONITOR
)

// Keys manages the shared access keys of one queue or topic, or of the namespace.
type Keys struct {
	client *Client
	entity string
}

// Keys manages the keys of a queue or topic or, for "", of the namespace.
func (c *Client) Keys(entity string) Keys { return Keys{c, entity} }

// Create makes a key with random secrets, and returns it with them.
func (k Keys) Create(ctx context.Context, name string, rights ...Right) (*Key, error) {
	return invoke(ctx, k.client, k.client.admin.CreateKey, &api.CreateKeyRequest{Entity: k.entity, Name: name, Rights: rights}, onceOnly)
}

// List describes the keys, without their secrets. The namespace's are followed by every entity's.
func (k Keys) List(ctx context.Context) ([]*Key, error) {
	response, err := invoke(ctx, k.client, k.client.admin.ListKeys, &api.ListKeysRequest{Entity: k.entity}, repeatable)
	return response.GetKeys(), err
}

// Get returns a key with its secrets.
func (k Keys) Get(ctx context.Context, name string) (*Key, error) {
	if name == "" {
		return nil, ErrInvalidArgument.Withf("the key's name is empty")
	}
	response, err := invoke(ctx, k.client, k.client.admin.ListKeys, &api.ListKeysRequest{Entity: k.entity, Reveal: name}, repeatable)
	if err != nil {
		return nil, err
	}
	return response.Keys[0], nil
}

// RegeneratePrimary replaces a key's primary secret. Its tokens stop working, and their streams end.
func (k Keys) RegeneratePrimary(ctx context.Context, name string) (*Key, error) {
	return k.regenerate(ctx, name, false)
}

// RegenerateSecondary is like [Keys.RegeneratePrimary], for the other secret.
func (k Keys) RegenerateSecondary(ctx context.Context, name string) (*Key, error) {
	return k.regenerate(ctx, name, true)
}

func (k Keys) regenerate(ctx context.Context, name string, secondary bool) (*Key, error) {
	request := &api.RegenerateKeyRequest{Entity: k.entity, Name: name, Secondary: secondary}
	return invoke(ctx, k.client, k.client.admin.RegenerateKey, request, onceOnly)
}

// Delete removes a key, unless it is the namespace's last with [RightManage].
func (k Keys) Delete(ctx context.Context, name string) error {
	_, err := invoke(ctx, k.client, k.client.admin.DeleteKey, &api.DeleteKeyRequest{Entity: k.entity, Name: name}, onceOnly)
	return err
}
