package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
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
	return response, api.OrNil(err)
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
	// routedBy is set if a generation of routing chose its fragment, and not a token.
	routedBy *uint32
}

// StartCommits starts transactions that each have an id and all their work.
func (b *Broker) StartCommits(frame *api.CommitFrame) *Committing {
	all := &Committing{commits: make([]commit, len(frame.Commits))}
	for i, request := range frame.Commits {
		if err := b.locate(request, &all.commits[i], !frame.FirstAttempt); err != nil {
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

// followRouting starts again the transactions that met a change of routing, and reports whether there were any.
func (all *Committing) followRouting(d *detour) bool {
	met := func(c commit) bool { return c.response.Error.Is(api.ErrRerouted) }
	first := slices.IndexFunc(all.commits, met)
	if first < 0 || !d.again(all.commits[first].entity) {
		return false
	}
	for i := range all.commits {
		if c := &all.commits[i]; met(*c) {
			c.response = nil
			if _, err := c.entity.awaitRouting(); err != nil {
				c.fail(err)
			} else if c.routedBy != nil {
				if err := c.route(true); err != nil {
					c.fail(err)
				}
			}
		}
	}
	all.submit(true)
	return true
}

// Wait returns each transaction's result, once it is on disk or has failed.
func (all *Committing) Wait() []*api.CommitResponse {
	var patience cluster.Patience
	var d detour
	for all.pending.Wait(); all.followLeader(&patience) || all.followRouting(&d); {
		all.pending.Wait()
	}
	responses := make([]*api.CommitResponse, len(all.commits))
	for i := range all.commits {
		c := &all.commits[i]
		if err := c.response.Error; err.Is(api.ErrRerouted) {
			c.fail(c.entity.detourError())
		} else if err.Is(api.ErrStoreUnavailable) && c.entity != nil {
			c.fail(c.entity.blame(c.Fragment.Index, err))
		}
		if c.unsure && missedTheLog(c.response.Error) {
			c.fail(c.response.Error.Unsure())
		}
		for c.response.Error == nil && len(c.response.Results) < len(c.request.GetWork().GetSends()) { // they were diverted
			c.response.Results = append(c.response.Results, &api.SendResult{})
		}
		responses[i] = c.response
	}
	return responses
}

// prepare readies a transaction for its leader. From here on a refusal goes through
// the log, where a first attempt's result wins over it.
func (c *commit) prepare(leader *fragment.Leader, retry bool, done func()) *fragment.Transaction {
	c.FirstAttempt, c.Direct, c.Via, c.Generation = !retry, nil, nil, c.routedBy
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
func (b *Broker) locate(request *api.CommitRequest, c *commit, retry bool) *api.Error {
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
	switch {
	case len(c.Settlements) > 0:
		c.aim(e, c.Settlements[0].Token.Fragment(), request)
	case c.Session != nil:
		c.aim(e, c.Session.Fragment(), request)
	default:
		c.aim(e, 0, request)
		return c.route(retry)
	}
	return nil
}

// route chooses the fragment of a transaction that holds no lock.
func (c *commit) route(retry bool) *api.Error {
	e := c.entity
	v, err := e.awaitRouting()
	if err != nil {
		return err
	}
	shared := v.table.SharedIn(c.firstRegion(v))
	c.Fragment.Index, c.routedBy = shared[xxhash.Sum64(c.ID)%uint64(len(shared))], new(v.generation())
	if sends := c.request.Work.Sends; len(sends) > 0 {
		if route, _ := v.route(sends[0]); route.Fixed { // or its plan refuses it
			c.Fragment.Index = route.Fragment
		}
	}
	if !retry || !e.broker.changedSince(v.Routing.Since) {
		return nil
	}
	answers, err := e.recollect(v, &pb.RecallRequest{Transaction: c.ID})
	if first := slices.IndexFunc(answers, (*fragmentpb.Recollection).GetHasVerdict); first >= 0 {
		c.Fragment.Index = uint32(first)
	} else if err != nil {
		return err.Unsure()
	}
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
