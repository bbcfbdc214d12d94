package client

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/busd/busd/api"
)

const (
	// A client asks how the cluster stands every probeEvery while it is busy, and seldom while it only waits.
	probeEvery, probeIdleEvery = time.Second, 5 * time.Second
	// probeRest spaces the probes that failures set off.
	probeRest = 25 * time.Millisecond
	probeTime = 2 * time.Second
)

// watch learns the nodes and their health, for as long as the client is open. Each
// round asks the nodes that have streams, and one more for a second opinion.
func (r *router) watch() {
	for round := 0; ; round++ {
		r.mu.Lock()
		v := r.view.Load()
		for i, n := range r.nodes {
			if n == v.usual || n.streams.Load() > 0 || i == round%len(r.nodes) || v.usual.health > untried && n.health != failed {
				r.probe(n)
			}
		}
		r.mu.Unlock()
		if !r.awaitNeed() {
			return
		}
	}
}

func (r *router) awaitNeed() bool {
	for began := time.Now(); ; {
		select {
		case <-r.client.open.Done():
			return false
		case <-r.kick:
			time.Sleep(probeRest - min(time.Since(began), probeRest))
			return true
		case <-time.After(probeEvery):
		}
		r.mu.Lock()
		due := slices.ContainsFunc(r.nodes, func(n *node) bool {
			return n.streams.Load() > 0 && (!n.silent.IsZero() || time.Since(began) >= probeIdleEvery)
		})
		r.mu.Unlock()
		if r.used.Swap(false) || due {
			return true
		}
	}
}

// probe must be called with mu held.
func (r *router) probe(n *node) {
	if n.probing {
		return
	}
	if n.probing, n.asked = true, time.Now(); n.silent.IsZero() {
		n.silent = n.asked
	}
	go func() {
		ctx, cancel := context.WithTimeout(r.client.open, probeTime)
		defer cancel()
		var reached peer.Peer
		answer, err := api.NewMessagingClient(n.conn).Locate(ctx, &api.LocateRequest{}, grpc.Peer(&reached))
		r.mu.Lock()
		defer r.mu.Unlock()
		n.probing = false
		if err == nil {
			n.silent = time.Time{}
			r.learn(n, reached.Addr, answer)
			r.dropSilent()
		} else if ctx.Err() == nil || n.health != fit { // one that is fit may only be busy, or this link slow
			n.health = failed
		}
		r.review()
	}()
}

// dropSilent frees the calls that wait on nodes that have stopped answering, and that the cluster has given up too.
func (r *router) dropSilent() {
	for _, n := range r.nodes {
		_, listed := r.cluster.GetAddresses()[n.name]
		if n.name != "" && !listed && !n.silent.IsZero() && time.Since(n.silent) > probeEvery/2 {
			n.health = failed
			n.hangUp()
		}
	}
}

// learn must be called with mu held.
func (r *router) learn(n *node, at net.Addr, answer *api.LocateResponse) {
	// What a node calls its address may, from here, be another broker's.
	if !n.given && answer.Cluster != r.cluster.GetCluster() {
		n.health = failed
		return
	}
	n.name, n.health = answer.Node, fit
	if _, listed := answer.Addresses[answer.Node]; !listed {
		n.health = unfit
	}
	if !answer.NodeIsolated || r.cluster == nil {
		for store, leader := range r.cluster.GetLeaders() {
			if answer.Leaders[store] == "" && answer.Leaders != nil { // this node may be the only one that cannot reach it
				answer.Leaders[store] = leader
			}
		}
		r.cluster = answer
	}
	if answer.Nodes <= 1 || r.client.closing.Err() != nil {
		return
	}
	for name, address := range answer.Addresses {
		known := slices.ContainsFunc(r.nodes, func(other *node) bool { return other.name == name && other.health == fit })
		if !known && r.find(address) == nil && !r.client.givenOnly && mayVouchFor(at, address) {
			_, _ = r.add(false, address) // a bad address is of no use, and no harm
		}
	}
	r.nodes = slices.DeleteFunc(r.nodes, func(other *node) bool {
		gone := !other.given && other.health == failed && !answer.NodeIsolated && !isAmong(other.address, answer.Addresses)
		if gone {
			time.AfterFunc(closeTime, func() { _ = other.conn.Close() }) // its calls have failed by then
		}
		return gone
	})
	for _, other := range r.nodes {
		_, listed := answer.Addresses[other.name]
		disagree := n.health == fit && (listed || isAmong(other.address, answer.Addresses)) != (other.health == fit)
		if other.health == untried || disagree && time.Since(other.asked) > probeEvery/4 {
			r.probe(other)
		}
	}
}

func isAmong(address string, addresses map[string]string) bool {
	for _, other := range addresses {
		if other == address {
			return true
		}
	}
	return false
}

// mayVouchFor keeps a node on another machine from sending this client, with its tokens, to a port on this one.
func mayVouchFor(voucher net.Addr, address string) bool {
	host, _, _ := net.SplitHostPort(address) // dial refuses a bad one
	ip := net.ParseIP(host)
	if host != "" && !ip.IsUnspecified() && !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return true
	}
	return voucher.(*net.TCPAddr).IP.IsLoopback()
}
