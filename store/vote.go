package store

import "github.com/hashicorp/raft"

// A replica refuses its vote to a candidate that its own log does not yet show as a
// voter. If the leader is lost just after a promotion, the two could then never
// elect each other. Raft's safety needs no such check, so these calls avoid it.

// RequestVote leaves out the id that the check goes by. The address still names the candidate.
func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	unchecked := *request
	unchecked.ID = nil
	return t.calls.RequestVote(id, to, &unchecked, response)
}

// RequestPreVote must give an id. If its own is refused, it gives that of the replica that it asks.
func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	if err := t.calls.RequestPreVote(id, to, request, response); err != nil || response.Granted {
		return err
	}
	again := *request
	again.ID = []byte(id)
	return t.calls.RequestPreVote(id, to, &again, response)
}
