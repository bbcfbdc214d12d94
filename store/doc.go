// Package store is a replicated state machine on one Pebble database. It knows
// nothing of messages, and is not public API.
//
// The raft log lives in the same database as the state. Appending to the log is
// the only synced write. Applying is an unsynced batch that carries the applied
// index, so a crash always leaves a consistent prefix, and the log replays the rest.
//
// A command may carry blobs. The append writes each once, under an id that
// never changes, and the state refers to it by that id. Those of a large entry
// lie in a pack, a plain file beside the database, and the others in the database.
//
// Pebble and raft panic on disk errors, so neither ever sees one. The first
// error or hang trips the store's fence: every goroutine that touches its disk
// stops there for good, every caller gets an error, and a [Keeper] opens the
// store afresh once the fault has cleared.
//
// An open [Replica] follows its group, and each time that it is elected it holds
// an [Office]. A leader trims the log close behind its followers. To one that
// needs more than the log has, it streams a copy of the state.
//
// A replica whose files are damaged stays shut. It is replaced by a blank one
// under a new id or, if it has no peers, [Inspect] gives the means to salvage or discard it.
//
// Files:
//
//	opening               options.go create.go format.go disk.go replica.go keeper*.go errors.go
//	proposing             office.go entry.go clock.go sleep*.go
//	the log               log*.go retention.go
//	applying and reading  fsm.go tx.go recent.go journal.go reader.go blob_cursor.go
//	where bytes lie       keys.go pack*.go directio_*.go segments.go islands.go reclaim.go space.go
//	other replicas        transport.go calls*.go vote.go handover.go membership.go copy_*.go
//	faults                fence.go fs.go witness.go presence.go tables.go files.go
//	offline               examine.go export.go repair*.go
package store
