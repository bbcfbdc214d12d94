// Package fragment holds the partitions of entities on one store. It is not
// public API.
//
// It has two halves. The state machine (machine.go and the apply_ files) turns
// commands into writes and results, with no clock, randomness or goroutine. The
// [Leader] (leader.go and the lead_ files) keeps what need not survive a restart:
// locks, timers and a window of ready messages. It checks requests against those
// and proposes commands, one log entry at a time.
//
// Messages are stored in runs: up to 64 that arrived together share one blob and
// one record, so the cost of storing and settling follows batches, not messages.
// Runs in several lists, such as a topic's subscriptions, can share one blob.
//
// Lock order: nothing is taken under Leader.mu; settling, committing and redriving come
// before a fragment's mu, and that before those of the queue and the lock history.
package fragment
