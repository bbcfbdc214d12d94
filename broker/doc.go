// Package broker serves whole entities: it routes sends to fragments, fails them
// over, draws receives from every fragment, and keeps the fragments in line with
// the catalog. Every front door translates to and from it. It is not public API.
//
// Every error that it returns is an [*api.Error].
//
// Each call has two halves. The node that is asked checks and routes it. The host,
// which is the node that leads the fragment's store or the catalog, carries it out,
// and is called in the same way whether it is this node or another.
//
// Lock order: Broker.admin, Broker.mu. Messages flow without
// the first, and so without the catalog. Fragments announce with their mutex
// held, so no fragment is called under Broker.mu.
package broker
