package client

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/api"
)

const (
	// A client that is in use asks the nodes of a cluster how it stands every probeEvery, and a lone node seldom.
	probeEvery, probeAloneEvery = time.Second, 10 * time.Second
	// probeRest spaces the probes that failures set off.
	probeRest = 25 * time.Millisecond
	probeTime = 2 * time.Second
)

// watch learns the nodes and their health, for as long as the client is open.
func (r *router) watch() {
	for first := true; ; first = false {
		r.mu.Lock()
		for _, n := range r.nodes {
			// A lone node has no other to fail over to, and it is enough to hear when it gains peers.
			if n == r.front && (first || n.health != failed) || r.view.Load().clustered || len(r.nodes) > 1 && r.front.health != fit && !first {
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
		due := r.view.Load().clustered || time.Since(began) >= probeAloneEvery
		if due && (r.used.Swap(false) || r.streams.Load() > 0) {
			return true
		}
	}
}

// probe must be called with mu held.
func (r *router) probe(n *node) {
	if n.probing {
		return
	}
	if n.probing = true; n.silent.IsZero() {
		n.silent = time.Now()
	}
	go func() {
		ctx, cancel := context.WithTimeout(r.client.open, probeTime)
		defer cancel()
		answer, err := api.NewMessagingClient(n.conn).Locate(ctx, &api.LocateRequest{})
		r.mu.Lock()
		defer r.mu.Unlock()
		n.probing = false
		if err == nil {
			n.silent = time.Time{}
			r.learn(n, answer)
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
		if socket := n.socket.Load(); socket != nil && n.health == fit && !listed && !n.silent.IsZero() && time.Since(n.silent) > probeEvery/2 {
			n.health = failed
			_ = (*socket).Close() // it fails only when it is closed already
		}
	}
}

// learn must be called with mu held.
func (r *router) learn(n *node, answer *api.LocateResponse) {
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
		r.cluster = answer
	}
	if answer.Nodes <= 1 || r.client.closing.Err() != nil {
		return
	}
	for name, address := range answer.Addresses {
		known := slices.ContainsFunc(r.nodes, func(other *node) bool { return other.name == name && other.health == fit })
		if !known && r.find(address) == nil && !r.client.givenOnly && n.mayVouchFor(address) {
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
		if other.health == untried {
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
func (n *node) mayVouchFor(address string) bool {
	host, _, _ := net.SplitHostPort(address) // dial refuses a bad one
	ip := net.ParseIP(host)
	if host != "" && !ip.IsUnspecified() && !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return true
	}
	socket := n.socket.Load()
	return socket != nil && (*socket).RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
}

// A layout is where an entity's fragments are. It may be that of a former entity of the name, which only costs hops.
type layout struct {
	asked time.Time
	*api.LocateResponse
}

// locate returns an entity's layout in a cluster, or else nil. Until it has come, it is nil too.
func (r *router) locate(entity string) *api.LocateResponse {
	if !r.view.Load().clustered {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.layouts[entity]
	if l == nil {
		l = &layout{}
		r.layouts[entity] = l
	}
	if l.LocateResponse == nil && time.Since(l.asked) > probeTime {
		l.asked = time.Now()
		go func() {
			ctx, cancel := context.WithTimeout(r.client.open, probeTime)
			defer cancel()
			answer, _ := api.NewMessagingClient(r).Locate(ctx, &api.LocateRequest{Entity: entity}) // or it is asked again
			r.mu.Lock()
			defer r.mu.Unlock()
			l.LocateResponse = answer
		}()
	}
	return l.LocateResponse
}

// toward gives the destination of a call for one of an entity's fragments, counted round.
func (r *router) toward(entity string, fragment uint32) destination {
	stores := r.locate(entity).GetStores()
	if len(stores) == 0 {
		return destination{}
	}
	return destination{stores[fragment%uint32(len(stores))], true}
}
