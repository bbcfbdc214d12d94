package api

import (
	"fmt"
	"slices"
	"strings"
)

// PartitioningWarning says what changes when an entity with one fragment gets more.
const PartitioningWarning = "messages will keep their order only within a key; a transaction will need one key for all that it sends and settles; " +
	"a new message will be a duplicate only if its key is the same too; and no rule's action will be able to change a session id"

// Left counts the messages and sessions that a handover waits for.
func (h *Handover) Left() (n uint64) {
	for _, w := range h.GetWaiting() {
		n += w.Messages + w.Sessions
	}
	return n
}

// Summary says in a line what a handover waits for.
func (h *Handover) Summary() string {
	switch {
	case h == nil:
		return "it has just ended"
	case h.Obstacle != "":
		return "it is held up: " + h.Obstacle
	case h.Stage == Handover_STAGE_PREPARING:
		return fmt.Sprintf("it is getting the new fragments ready, and has copied %d dedup records", h.RecordsCopied)
	case h.Left() == 0:
		return "it is passing the last keys on"
	}
	var messages, sessions uint64
	var names, what []string
	for _, w := range h.Waiting {
		messages, sessions, names = messages+w.Messages, sessions+w.Sessions, append(names, fmt.Sprintf("%q", w.Entity))
	}
	if messages > 0 {
		what = append(what, count(messages, "message"))
	}
	if sessions > 0 {
		what = append(what, count(sessions, "session"))
	}
	if names = slices.Compact(names); len(names) > 3 {
		names = append(names[:3], "others")
	}
	return fmt.Sprintf("it waits for receivers of %s to finish %s on the old fragments", strings.Join(names, ", "), strings.Join(what, " and "))
}

func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
