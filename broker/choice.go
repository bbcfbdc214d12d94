package broker

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/fragment"
)

// A choice keeps a receiver to some fragments. A nil one has them all.
type choice struct {
	// fragments includes those that the entity may yet grow to have.
	fragments api.FragmentSet
	right     fragment.Right
	// lost is set once the right has been refused.
	lost *api.Error
}

func (e *entity) choose(kind fragment.Kind, from *api.FragmentChoice) (*choice, error) {
	if from.SizeVT() == 0 {
		return nil, nil
	}
	switch named := len(from.Fragments); {
	case named > 0 && from.Instance+from.Instances > 0:
		return nil, api.ErrInvalidArgument.Withf("name fragments or give an instance, not both")
	case (from.Epoch != 0 || from.AfterLoss) && (from.Epoch == 0 || named != 1 || kind != fragment.Main):
		return nil, api.ErrInvalidArgument.Withf("an owner gives its epoch and its one fragment, and owns no dead letters")
	case named == 0 && from.Instance >= from.Instances:
		return nil, api.ErrInvalidArgument.Withf("there is no instance %d among %d; they are counted from 0", from.Instance, from.Instances)
	}
	if err := e.checkFragments(from.Fragments...); err != nil {
		return nil, err
	}
	c := &choice{fragments: api.FragmentSetOf(from.Fragments...), right: fragment.Right{Epoch: from.Epoch, AfterLoss: from.AfterLoss}}
	for index := uint64(from.Instance); from.Instances > 0 && index < api.MaxFragments; index += uint64(from.Instances) {
		c.fragments.Add(uint32(index))
	}
	if c.owns() { // so that its first draw shows its epoch
		e.hubs[kind].announce(from.Fragments[0])
	}
	return c, api.OrNil(e.outage(c))
}

func (e *entity) checkFragments(indexes ...uint32) error {
	if len(indexes) > api.MaxFragments {
		return api.ErrInvalidArgument.Withf("%d fragments are named, and an entity has at most %d", len(indexes), api.MaxFragments)
	}
	for _, index := range indexes {
		if has, doubt := e.has(index); !has {
			return cmp.Or(doubt, api.ErrInvalidArgument.Withf("%q has no fragment %d; its last is %d", e.name(), index, e.fragments()-1))
		}
	}
	return nil
}

// From keeps the receiver to some fragments.
func (r *Receiver) From(from *api.FragmentChoice) (err error) {
	if r.session != nil && from.SizeVT() > 0 {
		return errChoiceOfSession
	}
	r.from, err = r.entity.choose(r.list.Kind, from)
	return err
}

var errChoiceOfSession = api.ErrInvalidArgument.Withf("a session lies in one fragment, so fragments can be chosen only for accepting the next")

func (c *choice) has(index uint32) bool { return c == nil || c.fragments.Has(index) }
func (c *choice) owns() bool            { return c != nil && c.right.Epoch != 0 }

func (c *choice) shown() fragment.Right {
	if c == nil {
		return fragment.Right{}
	}
	return c.right
}

func rightOf(request *pb.TakeRequest) fragment.Right {
	return fragment.Right{Epoch: request.Epoch, AfterLoss: request.AfterLoss}
}

// drew notes how a draw went.
func (c *choice) drew(err *api.Error) {
	if c.owns() {
		c.right.AfterLoss = err != nil && (c.right.AfterLoss || err.OutcomeUnknown)
		if err.Is(api.ErrFragmentLost) {
			c.lost = err
		}
	}
}

func (c *choice) refused() bool { return c != nil && c.lost != nil }

func (c *choice) refusal() error {
	if c == nil {
		return nil
	}
	return api.OrNil(c.lost)
}

// candidatesOf lists the chosen that may have messages. It starts anywhere, since a
// rotation that receivers of other fragments move could starve one.
func (h *hub) candidatesOf(c *choice, n uint32, into []uint32) []uint32 {
	if c == nil {
		return h.candidates(n, into)
	}
	signals, first := *h.signals.Load(), rand.Uint32N(n)
	for i := range n {
		if index := (first + i) % n; c.has(index) && signals[index].announced.Load() != signals[index].emptiedFor(c).Load() {
			into = append(into, index)
		}
	}
	return into
}

// awaitChosen waits until a chosen fragment may have messages or be out of reach, the entity changes, or ctx ends.
func (h *hub) awaitChosen(ctx context.Context, c *choice, current *version) {
	news, n := make(chan struct{}, 1), uint32(len(current.Stores))
	for _, index := range c.fragments.Below(n) {
		defer h.signal(index).watch(news)()
	}
	// A draw may have used up the announcement of their loss, before it was watched for.
	if len(h.candidatesOf(c, n, nil)) > 0 || current.of.checkInTouch(c) != nil {
		return
	}
	select {
	case <-news:
	case <-current.latest.Done():
	case <-ctx.Done():
	}
}
