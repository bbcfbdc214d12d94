package rpc

import (
	"context"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/version"
)

func (*messaging) GetVersion(context.Context, *api.GetVersionRequest) (*api.Version, error) {
	return &api.Version{Version: version.Release()}, nil
}
