package broker

import (
	"encoding/binary"
	"errors"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/txn"
)

// An open transaction's token is its id, and then that of its entity, so that its
// result can be found after a restart. The registry knows it only whole, so that
// rights on one entity never reach another's transaction.
const transactionTokenBytes = txn.IDBytes + 8

func parseTransactionToken(token []byte) (id []byte, entity uint64, _ error) {
	if len(token) != transactionTokenBytes {
		return nil, 0, api.ErrInvalidArgument.Withf("a transaction's token has %d bytes, not %d", transactionTokenBytes, len(token))
	}
	return token[:txn.IDBytes], binary.BigEndian.Uint64(token[txn.IDBytes:]), nil
}

// BeginTransaction opens a transaction on an entity.
func (b *Broker) BeginTransaction(name string) (*api.Transaction, error) {
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	e.touch()
	return b.transactions.Begin(name, binary.BigEndian.AppendUint64(nil, e.definition().Id)...)
}

// TransactionEntity names the entity of an open transaction's token, or gives "" if it is gone.
func (b *Broker) TransactionEntity(token []byte) (string, error) {
	_, id, err := parseTransactionToken(token)
	if e := b.entityByID(id); e != nil {
		return e.name(), nil
	}
	return "", err
}

// AddToTransaction adds work to an open transaction. It is checked at the commit.
func (b *Broker) AddToTransaction(token []byte, work *api.Work) (*api.Transaction, error) {
	if _, _, err := parseTransactionToken(token); err != nil {
		return nil, err
	}
	return b.transactions.Add(token, work)
}

// Rollback forgets an open transaction. It fails for one that has been committed.
func (b *Broker) Rollback(token []byte) error {
	_, _, err := parseTransactionToken(token)
	if err == nil {
		err = b.transactions.Rollback(token)
	}
	if err != nil {
		return err
	}
	// It is not open now, so this only asks for its result, which may be from before a restart.
	switch _, err := b.commitOpen(token, nil); {
	case err == nil:
		return api.ErrNotAllowed.Withf("the transaction has been committed")
	case errors.Is(err, api.ErrStoreUnavailable) && api.AsError(err).OutcomeUnknown:
		return err
	}
	return nil
}

func (b *Broker) commitOpen(token []byte, last *api.Work) (*api.CommitResponse, error) {
	id, entityID, err := parseTransactionToken(token)
	if err != nil {
		return nil, err
	}
	e, first := b.entityByID(entityID), false
	response, err := b.transactions.Commit(token, last, func(name string, work *api.Work) (*api.CommitResponse, error) {
		if first = true; e == nil {
			return nil, notFound(api.Kind_KIND_UNSPECIFIED, name)
		}
		response, err := b.commitWhole(&api.CommitRequest{Transaction: &api.CommitRequest_Id{Id: id}, Entity: name, Work: work})
		return response, asError(forGood(err))
	})
	if err != nil && api.AsError(err).OutcomeUnknown && !first && e != nil {
		return e.recall(id, api.AsError(err))
	}
	return response, err
}

// forGood rewords a passing refusal that has become a transaction's result, and so will not pass.
func forGood(err *api.Error) *api.Error {
	if !err.GetRetryable() || err.OutcomeUnknown {
		return err
	}
	err = err.Withf("%v; to try again, begin another transaction", err)
	err.Retryable = false
	return err
}

// recall asks every fragment for a transaction's first result, since the work that
// chose one of them is gone. Those without a result answer with the doubt given.
func (e *entity) recall(id []byte, doubt *api.Error) (*api.CommitResponse, error) {
	all := &Committing{commits: make([]commit, e.fragments())}
	for index := range e.fragments() {
		c := &all.commits[index]
		c.ID, c.Fragment, c.Refusal = id, e.id(index), doubt
		var leader *fragment.Leader
		if leader, c.err = e.reach(index); c.err == nil {
			leader.Commit([]*fragment.Transaction{all.expect(c)})
		}
	}
	for _, response := range all.Wait() {
		switch err := response.Error; {
		case err == nil:
			return response, nil
		case err.Is(api.ErrStoreUnavailable):
			doubt = err.Unsure()
		case !err.OutcomeUnknown && !e.definition().Deleted:
			return nil, forGood(err)
		}
	}
	return nil, doubt
}
