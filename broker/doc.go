// Package broker serves whole entities: it routes sends to fragments, fails them
// over, draws receives from every fragment, and keeps the fragments in line with
// the catalog. Every front door translates to and from it. It is not public API.
//
// Every error that it returns is an [*api.Error].
//
// Lock order: Broker.switching, Broker.admin, Broker.mu. Messages flow without
// the first two, and so without the catalog. Fragments announce with their mutex
// held, so no fragment is called under Broker.mu.
package broker
