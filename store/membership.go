package store

import (
	"slices"

	"github.com/hashicorp/raft"
)

// A follower that is within so many entries of its leader has caught up.
const caughtUpEntries = 2 * maxAppendEntries

// A Peer is a member of a group, as its leader sees it.
type Peer struct {
	ID    ReplicaID
	Voter bool
	// Lag is how many entries it is not known to have.
	Lag uint64
	// Live is set if it has lately answered, and CaughtUp if it also has nearly all of the log.
	Live, CaughtUp bool
}

// Peers lists the members, the leader among them. One that is being removed counts until that is committed.
func (o *Office) Peers() (peers []Peer) {
	for _, server := range o.servers() {
		p := Peer{ID: ReplicaID(server.ID), Voter: server.Suffrage == raft.Voter, Live: true, CaughtUp: true}
		if p.ID != o.id {
			f, last := o.peers.follower(server.ID, o.term), o.log.last.Load()
			p.Lag, p.Live = last-min(f.match, last), o.peers.isLive(f)
			p.CaughtUp = p.Live && f.match > 0 && p.Lag <= caughtUpEntries
		}
		peers = append(peers, p)
	}
	if id := o.dropping.Load(); id != nil && !slices.ContainsFunc(peers, func(p Peer) bool { return p.ID == *id }) {
		peers = append(peers, Peer{ID: *id})
	}
	return peers
}

// A Role is a replica's part in its group.
type Role int

// The roles. A learner gets the log, and has no vote.
const (
	Outsider Role = iota
	Learner
	Voter
)

// SetRole adds, promotes, demotes or removes a replica other than the leader's, and
// returns once that is committed. An error ends the office.
func (o *Office) SetRole(replica ReplicaID, role Role) error {
	id, address := raft.ServerID(replica), raft.ServerAddress(replica)
	defer o.peers.renewLease(o.term)
	if role == Outsider {
		o.dropping.Store(&replica)
		defer o.dropping.Store(nil)
	}
	return o.await(func() error {
		switch {
		case role == Voter:
			return o.raft.AddVoter(id, address, 0, 0).Error()
		case role == Outsider:
			return o.raft.RemoveServer(id, 0, 0).Error()
		case o.has(id):
			return o.raft.DemoteVoter(id, 0, 0).Error()
		default:
			return o.raft.AddNonvoter(id, address, 0, 0).Error()
		}
	})
}

func (m *Member) has(id raft.ServerID) bool {
	for _, server := range m.servers() {
		if server.ID == id {
			return true
		}
	}
	return false
}
