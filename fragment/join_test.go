package fragment

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

type verdict struct {
	outcomes []Outcome
	err      *api.Error
}

func (r *rig) transactAll(transactions ...*Transaction) []verdict {
	return r.startAll(transactions...)()
}

func (r *rig) startAll(transactions ...*Transaction) (wait func() []verdict) {
	verdicts := make([]verdict, len(transactions))
	var pending sync.WaitGroup
	for i, t := range transactions {
		pending.Add(1)
		t.Done = func(outcomes []Outcome, err *api.Error) {
			verdicts[i] = verdict{outcomes, err}
			pending.Done()
		}
	}
	r.Commit(transactions)
	return func() []verdict {
		pending.Wait()
		return verdicts
	}
}

// relays fills a queue, and returns transactions that each complete a message and send so many.
func (r *rig) relays(id ID, sends ...int) (transactions []*Transaction) {
	r.fill(id, 1, len(sends), 10)
	haul := newHaul()
	r.Take(id, List{}, len(sends), haul)
	for i, found := range haul.Found {
		t := &Transaction{ID: fmt.Append(nil, "tx", i), Fragment: id, FirstAttempt: true, Settlements: settlementsOf(complete, found.Token)}
		if sends[i] > 0 {
			t.Direct = &Batch{Fragment: id}
		}
		for _, name := range counted(fmt.Sprint("tx", i, "-"), 0, sends[i]) {
			r.add(t.Direct, &api.Message{Id: name}, 10)
		}
		transactions = append(transactions, t)
	}
	return transactions
}

// requireSent checks that the queue has only what the committed transactions sent, in order and under their numbers.
func (r *rig) requireSent(id ID, verdicts []verdict) {
	var want, got []string
	for i, v := range verdicts {
		for n, o := range v.outcomes {
			want = append(want, fmt.Sprint("tx", i, "-", n, " ", o.Sequence))
		}
	}
	for _, d := range r.peek(id, List{}, 0, 1000) {
		got = append(got, fmt.Sprint(r.messageOf(d).Id, " ", d.Sequence))
	}
	require.Equal(r.t, want, got)
	r.checkInvariants()
}

func TestJoinedTransactionsShareARunAndKeepTheirOwnResults(t *testing.T) {
	r := newRig(t)
	id := r.createQueue(nil).id
	transactions := r.relays(id, 1, 0, 2, 1)
	transactions[2].Direct.Hashes = []uint32{7, 8}
	verdicts := r.transactAll(transactions...)
	r.requireSent(id, verdicts)
	require.Equal(t, 1, r.census().records[id][runKind])

	found, err := r.Peek(id, List{}, 0, 10, nil)
	require.Nil(t, err)
	for i, hash := range []uint32{0, 7, 8, 0} {
		require.Equal(t, hash, found[i].KeyHash())
	}

	r.restart()
	for i, retry := range transactions {
		retry.FirstAttempt = false
		outcomes, err := r.transact(retry)
		require.Nil(t, err)
		require.ElementsMatch(t, verdicts[i].outcomes, outcomes)
	}
	r.requireSent(id, verdicts)
}

func TestTransactionsThatCannotBeJoinedKeepTheirPlace(t *testing.T) {
	r := newRig(t)
	id := r.createQueue(nil).id
	transactions := r.relays(id, 1, 1, 1, 40, 40, 1, 100, 1, 1)
	transactions[2].FirstAttempt = false
	r.requireSent(id, r.transactAll(transactions...))
	require.EqualValues(t, 186, r.Counts(id, 0).Active)
}

func TestARefusedRetryVoidsOnlyItsOwnFirstAttempt(t *testing.T) {
	r := newRig(t)
	id := r.createQueue(nil).id
	verdicts := r.transactAll(r.overtaken(id, 1, 1, 1)...)
	require.ErrorIs(t, verdicts[1].err, api.ErrEntityFull)
	released := newHaul()
	r.Take(id, List{}, 1, released)
	require.Equal(t, "m2", r.messageOf(r.loadAll(released.Found)[0]).Id)
	require.Nil(t, r.settle(site{id: id}, complete, false, released.Found[0].Token)[0].Err)
	r.requireSent(id, verdicts)
	require.EqualValues(t, 2, r.Counts(id, 0).Active)
}

// overtaken returns transactions that will be joined, of which the second has been refused already.
func (r *rig) overtaken(id ID, sends ...int) []*Transaction {
	transactions := r.relays(id, sends...)
	_, err := r.transact(&Transaction{ID: transactions[1].ID, Fragment: id, Refusal: api.ErrEntityFull})
	require.ErrorIs(r.t, err, api.ErrEntityFull)
	return transactions
}

func TestTransactionsThatComeApartAreCommittedBeforeAHandover(t *testing.T) {
	r := newRig(t)
	id := r.createQueue(nil).id
	transactions := r.overtaken(id, 1, 1, 1)
	resume := r.stall()
	wait := r.startAll(transactions...)
	go func(stopped <-chan struct{}) {
		<-stopped
		resume()
	}(r.Stopped())
	r.handOver()

	verdicts := wait()
	require.Nil(t, verdicts[0].err)
	require.ErrorIs(t, verdicts[1].err, api.ErrEntityFull)
	require.Nil(t, verdicts[2].err)
	require.EqualValues(t, 3, r.Counts(id, 0).Active, "two were sent, and one was released")
	r.checkInvariants()
}

func TestTransactionsThatComeApartKeepAheadOfTheQueue(t *testing.T) {
	r := newRig(t)
	id := r.createQueue(nil).id
	transactions := r.overtaken(id, 1, 1, 1)
	// The retry is refused over the locks of its first attempt, and must get that one's result.
	retry, retried := *transactions[2], make(chan func() []verdict, 1)
	retry.FirstAttempt = false
	resume := r.stall()
	r.queue.push(&request{cmd: command(ID{}), done: func(*Result) { retried <- r.startAll(&retry) }})
	wait := r.startAll(transactions...)
	resume()

	first := wait()[2]
	require.Nil(t, first.err)
	require.Equal(t, []verdict{first}, (<-retried)())
	require.Eventually(t, func() bool {
		r.queue.mu.Lock()
		defer r.queue.mu.Unlock()
		return r.queue.bytes == 0
	}, 20*time.Second, time.Millisecond, "each byte leaves the queue once")
}
