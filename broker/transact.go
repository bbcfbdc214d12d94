package broker

import (
	"cmp"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/txn"
)

// Commit does all of a transaction's work or none.
func (b *Broker) Commit(request *api.CommitRequest) (*api.CommitResponse, error) {
	if token := request.GetToken(); token != nil {
		return b.commitOpen(request)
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
	request  *api.CommitRequest
	room     quota
	response *api.CommitResponse
	// doubt, if set, is the result unless an earlier attempt has one. unsure is set once one may have.
	doubt  *api.Error
	unsure bool
}

// StartCommits starts transactions that each have an id and all their work.
func (b *Broker) StartCommits(frame *api.CommitFrame) *Committing {
	all := &Committing{commits: make([]commit, len(frame.Commits))}
	for i, request := range frame.Commits {
		if err := b.locate(request, &all.commits[i]); err != nil {
			all.commits[i].fail(err)
		}
	}
	all.submit(!frame.FirstAttempt)
	return all
}

func (c *commit) fail(err *api.Error) { c.response = &api.CommitResponse{Error: err} }

// submit starts those that have no response.
func (all *Committing) submit(retry bool) {
	byStore := map[*storeSlot][]*commit{}
	for i := range all.commits {
		if c := &all.commits[i]; c.response == nil {
			slot := c.entity.slot(c.Fragment.Index)
			byStore[slot] = append(byStore[slot], c)
		}
	}
	for slot, commits := range byStore {
		slot.writer().commit(commits, retry, &all.pending)
	}
}

// followLeader takes the transactions that a store's leader dropped to the next, and reports whether there were any.
func (all *Committing) followLeader(patience *cluster.Patience) bool {
	var dropped []*commit
	for i := range all.commits {
		if c := &all.commits[i]; c.response.Error != nil && c.entity != nil && c.entity.slot(c.Fragment.Index).expectsAnother(c.response.Error) {
			dropped = append(dropped, c)
		}
	}
	if len(dropped) == 0 || !patience.Again(dropped[0].entity.slot(dropped[0].Fragment.Index).Group) {
		return false
	}
	for _, c := range dropped {
		c.unsure, c.response = c.unsure || c.response.Error.OutcomeUnknown, nil
	}
	all.submit(true)
	return true
}

// Wait returns each transaction's result, once it is on disk or has failed.
func (all *Committing) Wait() []*api.CommitResponse {
	var patience cluster.Patience
	for all.pending.Wait(); all.followLeader(&patience); {
		all.pending.Wait()
	}
	responses := make([]*api.CommitResponse, len(all.commits))
	for i := range all.commits {
		c := &all.commits[i]
		if err := c.response.Error; err.Is(api.ErrStoreUnavailable) && c.entity != nil {
			c.fail(c.entity.blame(c.Fragment.Index, err))
		}
		if c.unsure && missedTheLog(c.response.Error) {
			c.fail(c.response.Error.Unsure())
		}
		responses[i] = c.response
	}
	return responses
}

// prepare readies a transaction for its leader. From here on a refusal goes through
// the log, where a first attempt's result wins over it.
func (c *commit) prepare(leader *fragment.Leader, retry bool, done func()) *fragment.Transaction {
	c.FirstAttempt, c.Direct, c.Via = !retry, nil, nil
	if c.Refusal = c.doubt; c.doubt == nil {
		c.Refusal = c.plan(leader, c.request.Work)
	}
	c.Done = func(outcomes []fragment.Outcome, err *api.Error) {
		c.response = responseOf(outcomes, err)
		if err == nil && c.Refusal == nil { // or it is an earlier attempt's result
			c.entity.broker.metrics.transactions.Inc()
		}
		c.room.release()
		done()
	}
	return &c.Transaction
}

// locate finds a transaction's fragment from the request alone, so that a retry
// finds the same: that of its settlements, else of its session, else of its key.
func (b *Broker) locate(request *api.CommitRequest, c *commit) *api.Error {
	if len(request.GetId()) != txn.IDBytes {
		return api.ErrInvalidArgument.Withf("a transaction needs an id of %d random bytes, or in a plain call a token", txn.IDBytes)
	}
	if request.Work == nil {
		request.Work = &api.Work{}
	}
	work := request.Work
	e, lookup := b.entity(request.Entity)
	err := cmp.Or(api.AsError(lookup), txn.CheckWork(work))
	if err != nil {
		return err
	}
	e.touch()
	if err := c.parse(e, work); err != nil {
		return err
	}
	v := e.root().current.Load()
	shared := v.table.Shared()
	index := shared[xxhash.Sum64(request.GetId())%uint64(len(shared))]
	switch {
	case len(c.Settlements) > 0:
		index = c.Settlements[0].Token.Fragment()
	case c.Session != nil:
		index = c.Session.Fragment()
	case len(work.Sends) > 0:
		if route, _ := v.route(work.Sends[0]); route.Fixed { // or its plan refuses it
			index = route.Fragment
		}
	}
	c.aim(e, index, request)
	return nil
}

func (c *commit) parse(e *entity, work *api.Work) (err *api.Error) {
	if c.Settlements, err = e.checkSettlements(work.GetSettlements()); err != nil || work.GetSessionState() == nil {
		return err
	}
	token, err := e.parseSessionToken(work.SessionState.SessionToken)
	c.Session, c.State = &token, work.SessionState.State.GetData()
	return err
}

func (c *commit) aim(e *entity, index uint32, request *api.CommitRequest) {
	c.entity, c.request, c.ID, c.Fragment = e, request, request.GetId(), e.id(index)
	_, c.Consumer = e.place()
}
