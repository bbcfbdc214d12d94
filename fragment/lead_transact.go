package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
)

// A Transaction is work for one fragment, done all or not at all.
type Transaction struct {
	ID       []byte
	Fragment ID
	Consumer uint64
	// FirstAttempt is set if its sender has not sent it before.
	FirstAttempt bool
	// Refusal, if set, is the result, unless an earlier attempt has one.
	Refusal *api.Error
	// Generation is set if it depends on a routing: that chose the fragment, or it has direct sends.
	Generation *uint32

	Settlements []Settlement
	// Direct is stored in the fragment itself. It may be nil.
	Direct *Batch
	Via    []ViaBatch
	// Session, if set, is the token of the session whose State is replaced.
	Session *Token
	State   []byte

	// Done gets an outcome for each message of Direct, or an error. It must not block.
	Done func([]Outcome, *api.Error)
}

// A ViaBatch goes through the outbox to another entity or key.
type ViaBatch struct {
	Target   uint64
	Messages [][]byte
}

// Commit queues transactions for the log. One that is sent again gets its first result.
func (l *Leader) Commit(transactions []*Transaction) {
	l.queue.awaitRoom()
	// One at a time, so that a retry cannot be refused over the locks that its first
	// attempt has just taken, and then overtake it.
	l.committing.Lock()
	defer l.committing.Unlock()
	requests := make([]*request, 0, len(transactions))
	for _, t := range transactions {
		if t.Generation != nil && l.hasRerouted(t.Fragment, *t.Generation) {
			t.Done(nil, errRerouted)
			continue
		}
		transact := &pb.Transact{Members: []*pb.Member{{Id: t.ID}}, Refusal: t.Refusal, FirstAttempt: t.FirstAttempt}
		r := &request{cmd: command(t.Fragment), done: func(result *Result) { t.Done(result.outcomes, result.err) }}
		r.cmd.Kind = &pb.Command_Transact{Transact: transact}
		if transact.Refusal == nil {
			transact.Refusal = l.prepare(t, r)
		}
		if transact.Refusal.Is(ErrMoved) { // it must not become the verdict
			t.Done(nil, transact.Refusal)
			continue
		}
		requests = append(requests, r)
	}
	l.queue.push(joinTransactions(requests)...)
}

func (l *Leader) hasRerouted(id ID, generation uint32) bool {
	c, err := l.acquire(id, 0)
	if err != nil {
		return false
	}
	defer c.release()
	return !takes(c.fragment.proposed, generation)
}

// prepare checks every lock of a transaction, and only then adds its steps to r.
func (l *Leader) prepare(t *Transaction, r *request) *api.Error {
	c, err := l.acquire(t.Fragment, t.Consumer)
	if err != nil {
		return err
	}
	defer c.release()
	now := l.store.Now()
	endings, err := l.checkLocks(c, t, now)
	if err != nil {
		return err
	}
	var hold *session.Hold
	if t.Session != nil {
		if hold, err = l.holding(c, *t.Session, now); err != nil {
			return err
		}
	}

	var settle *pb.Settle
	for i, e := range endings {
		if i == 0 || e.list != endings[i-1].list {
			var step *request
			step, settle = newSettle(e.list)
			r.addStep(step)
		}
		r.end(settle, e.list, e.lock, t.Settlements[i].Settlement)
	}
	if hold != nil {
		main := c.list(List{Consumer: t.Consumer})
		r.write(main, hold)
		r.addStep(stateRequest(t.Fragment, &pb.SetState{Consumer: t.Consumer, Session: hold.ID}, t.State))
	}
	if t.Direct != nil {
		r.addStep(t.Direct.request())
		r.cmd.GetTransact().Members[0].Sends = uint32(len(t.Direct.Messages))
	}
	for _, via := range t.Via {
		batch := &Batch{Messages: via.Messages}
		if hash := c.keyToHoldUp(endings, hold); hash != 0 {
			batch.Hashes = slices.Repeat([]uint32{hash}, len(via.Messages))
		}
		step := batch.request()
		step.cmd.GetAppend().Outbox = List{t.Consumer, Outbox, via.Target}.record()
		r.addStep(step)
	}
	return nil
}

func (l *Leader) checkLocks(c *consumer, t *Transaction, now int64) ([]ending, *api.Error) {
	endings, seen := make([]ending, len(t.Settlements)), map[Token]bool{}
	for i, item := range t.Settlements {
		s, err := c.subqueue(t.Consumer, item.Token)
		if err != nil {
			return nil, err
		}
		k, err := l.held(s, item.Token, now)
		if err != nil {
			return nil, l.explain(s, item.Token, err)
		}
		if err := k.checkEdit(item.Properties); err != nil {
			return nil, err
		}
		if seen[item.Token] {
			return nil, api.ErrInvalidArgument.Withf("the transaction settles one message twice")
		}
		endings[i], seen[item.Token] = ending{s, k}, true
	}
	return endings, nil
}

func (r *request) addStep(step *request) {
	step.cmd.Blobs = uint32(len(step.blobs))
	r.cmd.GetTransact().Steps = append(r.cmd.GetTransact().Steps, step.cmd)
	r.blobs, r.bytes = append(r.blobs, step.blobs...), r.bytes+step.bytes
}
