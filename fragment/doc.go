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
// Files:
//
//	what is stored       keys.go run.go column.go edit.go
//	proposing            leader.go lead_queue.go lead_commit.go lead_view.go
//	applying             machine.go apply_configure.go apply_run.go apply_spread.go
//	sending              lead_append.go lead_disk.go apply_append.go apply_stage.go apply_sender.go apply_enqueue.go
//	receiving            lead_receive.go lead_list.go lead_keyorder.go lead_load.go lead_owner.go
//	locks                token.go lead_lock*.go lead_history.go lead_handover.go
//	settling             lead_settle.go apply_settle.go apply_dead_letter.go
//	timers               lead_timer.go lead_overdue.go apply_timer.go
//	sessions             lead_session*.go lead_state.go
//	transactions         lead_transact.go lead_join.go apply_transact.go *_transfer.go *_forget.go
//	looking and fixing   query.go lead_search.go lead_fix.go lead_purge.go *_redrive.go apply_revive.go apply_import.go
//	a change of routing  apply_reroute.go lead_withhold.go lead_remains.go lead_pass_*.go lead_recall.go
//	a move               lead_move.go lead_export.go apply_relocate.go apply_parcel.go
//	figures              lead_watch.go apply_flow.go
//	offline              census.go repair*.go restore.go
//
// Lock order: nothing is taken under Leader.mu; settling, committing and redriving come
// before a fragment's mu, and that before those of the queue and the lock history.
package fragment
