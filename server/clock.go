package server

import "context"

// FireTimers returns once all that is due by [Config.Clock] has happened. The node gets
// there by itself; this is for a test that has moved the clock, and must know when.
func (n *Node) FireTimers(ctx context.Context) error { return n.broker.FireTimers(ctx) }
