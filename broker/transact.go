package broker

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/txn"
)

// Commit does all of a transaction's work or none.
func (b *Broker) Commit(request *api.CommitRequest) (*api.CommitResponse, error) {
	if token := request.GetToken(); token != nil {
		return b.commitOpen(token, request.Work)
	}
	response, err := b.commitWhole(request)
	if err.Is(api.ErrEntityFull) {
		err = forGood(err)
	}
	return response, asError(err)
}

func (b *Broker) commitWhole(request *api.CommitRequest) (*api.CommitResponse, *api.Error) {
	response := b.StartCommits(&api.CommitFrame{Commits: []*api.CommitRequest{request}}).Wait()[0]
	if response.Error != nil {
		return nil, response.Error
	}
	return response, nil
}

// A Committing is transactions on their way to their fragments.
type Committing struct {
	commits []commit
	pending sync.WaitGroup
}

type commit struct {
	fragment.Transaction
	entity   *entity
	room     quota
	outcomes []fragment.Outcome
	err      *api.Error
}

// StartCommits starts transactions that each have an id and all their work.
func (b *Broker) StartCommits(frame *api.CommitFrame) *Committing {
	all := &Committing{commits: make([]commit, len(frame.Commits))}
	byLeader := map[*fragment.Leader][]*fragment.Transaction{}
	for i, request := range frame.Commits {
		c := &all.commits[i]
		c.FirstAttempt = frame.FirstAttempt
		var leader *fragment.Leader
		if leader, c.err = b.locate(request, c); c.err != nil {
			continue
		}
		// From here on a refusal goes through the log, where a first attempt's result wins over it.
		c.Refusal = c.plan(leader, request.Work)
		byLeader[leader] = append(byLeader[leader], all.expect(c))
	}
	for leader, transactions := range byLeader {
		leader.Commit(transactions)
	}
	return all
}

// expect has Wait wait for a transaction that is about to be committed.
func (all *Committing) expect(c *commit) *fragment.Transaction {
	all.pending.Add(1)
	c.Done = func(outcomes []fragment.Outcome, err *api.Error) {
		c.outcomes, c.err = outcomes, err
		c.room.release()
		all.pending.Done()
	}
	return &c.Transaction
}

// Wait returns each transaction's result, once it is on disk or has failed.
func (all *Committing) Wait() []*api.CommitResponse {
	all.pending.Wait()
	responses := make([]*api.CommitResponse, len(all.commits))
	for i := range all.commits {
		c := &all.commits[i]
		if responses[i] = (&api.CommitResponse{Error: c.err}); c.err != nil {
			continue
		}
		if c.Refusal == nil { // or it is an earlier attempt's result
			c.entity.broker.metrics.transactions.Inc()
		}
		for _, o := range c.outcomes {
			responses[i].Results = append(responses[i].Results, &api.SendResult{Sequence: o.Sequence, Duplicate: o.Duplicate})
		}
	}
	return responses
}

// locate finds a transaction's fragment from the request alone, so that a retry
// finds the same: that of its settlements, else of its session, else of its key.
func (b *Broker) locate(request *api.CommitRequest, c *commit) (*fragment.Leader, *api.Error) {
	if len(request.GetId()) != txn.IDBytes {
		return nil, api.ErrInvalidArgument.Withf("a transaction needs an id of %d random bytes, or in a plain call a token", txn.IDBytes)
	}
	if request.Work == nil {
		request.Work = &api.Work{}
	}
	work := request.Work
	e, lookup := b.entity(request.Entity)
	err := cmp.Or(api.AsError(lookup), txn.CheckWork(work))
	if err != nil {
		return nil, err
	}
	e.touch()
	if c.Settlements, err = e.checkSettlements(work.Settlements); err != nil {
		return nil, err
	}
	if state := work.SessionState; state != nil {
		token, err := e.parseSessionToken(state.SessionToken)
		if err != nil {
			return nil, err
		}
		c.Session, c.State = &token, state.State.GetData()
	}

	index := uint32(xxhash.Sum64(request.GetId()) % uint64(e.fragments()))
	switch {
	case len(c.Settlements) > 0:
		index = c.Settlements[0].Token.Fragment()
	case c.Session != nil:
		index = c.Session.Fragment()
	case len(work.Sends) > 0:
		index, _ = e.root().route(work.Sends[0])
	}
	c.entity, c.ID, c.Fragment = e, request.GetId(), e.id(index)
	_, c.Consumer = e.place()
	return e.reach(index)
}

// plan checks a transaction's work, and prepares its sends.
func (c *commit) plan(leader *fragment.Leader, work *api.Work) *api.Error {
	e := c.entity
	if err := cmp.Or(c.checkKeys(leader, work), e.checkState(c.State)); err != nil {
		return err
	}
	c.room = e.root().quota()
	if len(work.Sends) > 0 {
		if err := c.planDirect(work.Sends); err != nil {
			return err
		}
	}
	var decoded api.Message
	for _, via := range work.SendsVia {
		target, err := e.broker.entity(via.GetEntity())
		if err != nil {
			return api.AsError(err)
		}
		if target.topic != nil {
			return target.checkSendable()
		}
		if e.definition().Kind == api.Kind_KIND_TOPIC {
			return api.ErrNotAllowed.Withf("%q is a topic, and has no transfer dead-letter queue; send via a queue or subscription", e.name())
		}
		batch := fragment.ViaBatch{Target: target.definition().Id}
		for _, m := range via.Messages {
			encoded, err := target.encode(m, &decoded)
			// They wait here while their target is full. One who also settles must be able to drain this entity.
			if err == nil && len(c.Settlements) == 0 {
				err = c.room.claim(len(encoded))
			}
			if err != nil {
				return err
			}
			batch.Messages = append(batch.Messages, encoded)
		}
		c.Via = append(c.Via, batch)
	}
	return nil
}

func (c *commit) planDirect(messages []*api.Message) *api.Error {
	root, direct := c.entity.root(), &part{}
	if err := root.checkSendable(); err != nil {
		return err
	}
	var decoded api.Message
	for i, m := range messages {
		encoded, err := root.encode(m, &decoded)
		if err = cmp.Or(err, c.room.claim(len(encoded))); err != nil {
			return err
		}
		if index, _ := root.route(&decoded); index != c.Fragment.Index {
			return errKeyChanged
		}
		root.add(direct, &decoded, encoded, i)
	}
	direct.seal()
	c.Direct = &direct.Batch
	return nil
}

func (c *commit) checkKeys(leader *fragment.Leader, work *api.Work) *api.Error {
	root := c.entity.root()
	lone := len(c.Settlements) == 1 && c.Session == nil && len(work.Sends) == 0
	if root.fragments() == 1 || lone {
		return nil
	}
	var keys []txn.Key
	if c.Session != nil {
		if c.Session.Fragment() != c.Fragment.Index {
			return errSpansFragments
		}
		id, err := leader.SessionID(c.Fragment.Entity, c.Consumer, *c.Session)
		if err != nil {
			return err
		}
		keys = append(keys, txn.Key{Text: id, Keyed: true})
	}
	for _, m := range work.Sends {
		key, keyed := root.key(m)
		keys = append(keys, txn.Key{Text: key, Keyed: keyed, Send: true})
	}
	settled, err := c.settledKeys(leader, keys)
	if err != nil {
		return err
	}
	return txn.CheckKeys(append(settled, keys...))
}

var errKeyChanged = api.ErrNotAllowed.Withf(
	"a rule's action has changed the session id that its messages were sent with; use send-via")

var errSpansFragments = api.ErrNotAllowed.Withf(
	"a transaction on a partitioned entity has one key, and this settles messages with different keys or none; use one transaction for each")

// settledKeys reads the keys that the settled messages were sent with. One that a
// rule's action has set says nothing of where its message lies.
func (c *commit) settledKeys(leader *fragment.Leader, others []txn.Key) (keys []txn.Key, err *api.Error) {
	found := make([]fragment.Found, len(c.Settlements))
	for i, s := range c.Settlements {
		if s.Token.Fragment() != c.Fragment.Index {
			return nil, errSpansFragments
		}
		if found[i], err = leader.Locked(c.Fragment.Entity, c.Consumer, s.Token); err != nil {
			return nil, err
		}
	}
	// One at a time, since each may be large; and not at all where the hash shows a key in hand.
	for one := range slices.Chunk(found, 1) {
		known := others
		if len(keys) > 0 {
			known = keys
		}
		if len(known) > 0 && known[0].Keyed && api.KeyHash(known[0].Text) == one[0].KeyHash() {
			keys = append(keys, txn.Key{Text: known[0].Text, Keyed: true})
			continue
		}
		deliveries, _ := fragment.Load(one)
		if len(deliveries) == 0 {
			return nil, api.ErrLockLost.Withf("the message is gone")
		}
		var m api.Message
		_ = m.UnmarshalVTUnsafe(deliveries[0].EncodedMessage) // it was checked when it was sent
		key, keyed := c.entity.root().key(&m)
		keys = append(keys, txn.Key{Text: strings.Clone(key), Keyed: keyed})
	}
	return keys, nil
}
