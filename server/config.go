package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/jonboulle/clockwork"
)

// Defaults and limits of a node.
const (
	DefaultListen = "127.0.0.1:7420"
	DefaultHTTP   = "127.0.0.1:7421"
	DefaultStores = 4
	MaxStores     = 256
)

// Config describes a node. Only DataDir must be set.
type Config struct {
	// DataDir holds all of the node's data, and is made if need be.
	DataDir string
	// Stores is how many stores a new node gets. Default [DefaultStores].
	Stores int
	// Listen is the gRPC address. Default [DefaultListen]; port 0 picks a free one.
	Listen string
	// HTTP is the address of /healthz, /readyz and /metrics. Default none.
	HTTP string
	// Azure lists addresses for Azure's SDKs. Each serves AMQP, the admin API and HTTP messaging. Default none.
	Azure []string
	// Topology is a file of entities, which is applied before the node takes clients.
	// A mistake in it fails the start. Nothing is deleted. Default none.
	Topology string
	// StallTimeout is how long a disk call may take before its store counts as failed. Default 5 s.
	StallTimeout time.Duration
	// Logger defaults to one that discards.
	Logger *slog.Logger
	// Clock drives locks and duplicate windows, so that a test can move it.
	Clock clockwork.Clock
}

func (c Config) withDefaults() Config {
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

func (c Config) check() error {
	var errs []error
	if c.DataDir == "" {
		errs = append(errs, errors.New("no data directory is set"))
	}
	if c.Stores < 0 || c.Stores > MaxStores {
		errs = append(errs, fmt.Errorf("stores is %d, and must be from 1 to %d", c.Stores, MaxStores))
	}
	if c.StallTimeout < 0 {
		errs = append(errs, errors.New("the stall timeout is negative"))
	}
	return errors.Join(errs...)
}

// loopback resolves an address, and refuses one beyond this machine.
func loopback(address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("bad address %q: %w", address, err)
	}
	if !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("refusing to listen on %s: busd has no authentication, so anyone who could reach it "+
			"could read and delete messages; use a loopback address, such as 127.0.0.1:%d", address, resolved.Port)
	}
	return resolved, nil
}
