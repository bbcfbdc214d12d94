package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/bell"
)

const (
	// With few frames in flight, whatever arrives meanwhile shares the next. So
	// frames grow with the load, and no caller waits for a frame to fill.
	maxFramesInFlight = 2
	// A full frame has nothing to gain by waiting, and more of those may be in
	// flight. They are small, so that each hop works on one while the next arrives.
	maxFullFramesInFlight = 16
	maxFrameItems         = 1024
	smallFrameBytes       = 128 << 10
	// Where the broker deals each frame out to many fragments, their shares would be too small.
	largeFrameBytes = 1 << 20
	// Callers wait while this much is queued.
	maxQueuedItems = 1 << 16
	maxQueuedBytes = 16 << 20
	// An operation that nobody waits for gathers company for lingerTime. Each would
	// otherwise take an fsync, behind which those who do wait would have to queue.
	lingerTime = 10 * time.Millisecond
	// A stream with nothing to do is closed after idleTime.
	idleTime = time.Minute
)

// An operation is one caller's send or settlement.
type operation interface {
	state() *operationState
	// fail ends the operation. It must not block.
	fail(*Error)
}

type operationState struct {
	items, bytes int
	lingers      bool
	// claimed is won by the frame that sends the operation, or by the caller who gives up first.
	claimed atomic.Bool
	// stalled is when it first met a broken connection.
	stalled time.Time
}

func (s *operationState) state() *operationState { return s }

// A frame is operations that travel together. It never changes, so that the
// broker can recognise it when it comes again.
type frame[Op operation] struct {
	// number counts the pipeline's operations from 1, up to this frame's first.
	number   uint64
	ops      []Op
	bytes    int
	made     time.Time
	attempts atomic.Int32
	// epoch is that of the last stream that it was sent on.
	epoch uint64
}

// resent reports whether an earlier attempt may have taken effect.
func (f *frame[Op]) resent() bool { return f.attempts.Load() > 1 }

// A protocol is what sets a pipeline of sends apart from one of settlements.
type protocol[Op operation, Request, Response any] interface {
	open(context.Context) (grpc.BidiStreamingClient[Request, Response], error)
	request(f *frame[Op], epoch, oldestUnanswered uint64) *Request
	// frameBytes is the size at which a frame is full.
	frameBytes() int
	// answer ends the frame's operations. It must not block.
	answer(*frame[Op], *Response)
}

// A pipeline carries operations over a stream, in order. When the stream breaks,
// it opens another and resends the frames that have had no answer.
type pipeline[Op operation, Request, Response any] struct {
	client   *Client
	protocol protocol[Op, Request, Response]
	to       destination
	wake     chan struct{}

	mu                       sync.Mutex
	queue                    []Op
	queuedItems, queuedBytes int
	// lingering is set while nothing in the queue need leave yet.
	lingering  bool
	unanswered []*frame[Op]
	// added and framed count the operations that have joined and left the queue.
	added, framed uint64
	// progress, if set, is closed when the queue or the unanswered frames shrink.
	progress chan struct{}
	running  bool

	epoch uint64 // belongs to run
}

func newPipeline[Op operation, Request, Response any](c *Client, to destination, p protocol[Op, Request, Response]) *pipeline[Op, Request, Response] {
	return &pipeline[Op, Request, Response]{client: c, protocol: p, to: to, wake: make(chan struct{}, 1)}
}

// await must be called with mu held. It lets go of it while it waits for done.
func (p *pipeline[Op, _, _]) await(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil && !done() {
		if p.progress == nil {
			p.progress = make(chan struct{})
		}
		progress := p.progress
		p.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return ctx.Err()
}

func (p *pipeline[Op, _, _]) progressed() {
	if p.progress != nil {
		close(p.progress)
		p.progress = nil
	}
}

// add queues operations, once there is room. If ctx ends first, none is queued.
func (p *pipeline[Op, _, _]) add(ctx context.Context, ops ...Op) *Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	hasRoom := func() bool { return p.queuedItems < maxQueuedItems && p.queuedBytes < maxQueuedBytes }
	if err := p.await(ctx, hasRoom); err != nil {
		return withOutcome(err, false)
	}
	wasDue := p.frameDue()
	if len(p.queue) == 0 && ops[0].state().lingers {
		p.lingering = true
		time.AfterFunc(lingerTime, p.hurry)
	}
	for _, op := range ops {
		p.lingering = p.lingering && op.state().lingers
		p.queuedItems += op.state().items
		p.queuedBytes += op.state().bytes
	}
	p.queue = append(p.queue, ops...)
	p.added += uint64(len(ops))
	if !p.running {
		p.running = true
		go p.run()
	} else if !wasDue && p.frameDue() {
		bell.Ring(p.wake)
	}
	return nil
}

// hurry ends the lingering of the operations that are queued.
func (p *pipeline[Op, _, _]) hurry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lingering {
		p.lingering = false
		bell.Ring(p.wake)
	}
}

// flush waits until the operations added so far have ended.
func (p *pipeline[Op, _, _]) flush(ctx context.Context) error {
	p.hurry()
	p.mu.Lock()
	defer p.mu.Unlock()
	through := p.added
	ended := func() bool {
		return p.framed >= through && (len(p.unanswered) == 0 || p.unanswered[0].number > through)
	}
	if err := p.await(ctx, ended); !ended() {
		return api.AsError(err)
	}
	return nil
}

// dequeue must be called with mu held. It reports false for an operation that its caller has given up.
func (p *pipeline[Op, _, _]) dequeue() (op Op, wanted bool) {
	op, p.queue[0], p.queue = p.queue[0], op, p.queue[1:]
	p.queuedItems -= op.state().items
	p.queuedBytes -= op.state().bytes
	p.framed++
	return op, op.state().claimed.CompareAndSwap(false, true)
}

// frameDue must be called with mu held.
func (p *pipeline[Op, _, _]) frameDue() bool {
	if p.queuedBytes >= p.protocol.frameBytes() || p.queuedItems >= maxFrameItems {
		return len(p.unanswered) < maxFullFramesInFlight && p.unansweredBytes() < maxQueuedBytes
	}
	return len(p.queue) > 0 && !p.lingering && len(p.unanswered) < maxFramesInFlight
}

func (p *pipeline[Op, _, _]) unansweredBytes() (bytes int) {
	for _, f := range p.unanswered {
		bytes += f.bytes
	}
	return bytes
}

func (p *pipeline[Op, _, _]) answered() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.unanswered) == 0
}

// nextFrame returns a new frame, if one may be sent now, and the oldest without an answer.
func (p *pipeline[Op, _, _]) nextFrame() (_ *frame[Op], oldest uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.frameDue() {
		return nil, 0
	}
	defer p.progressed()
	f := &frame[Op]{number: p.framed + 1, ops: make([]Op, 0, min(len(p.queue), maxFrameItems)), made: time.Now()}
	// With a long queue, each hop has other frames to work on however large this one is.
	full := max(p.protocol.frameBytes(), min(p.queuedBytes/4, largeFrameBytes))
	for items := 0; len(p.queue) > 0; {
		next := p.queue[0].state()
		if len(f.ops) > 0 && (items+next.items > maxFrameItems || f.bytes+next.bytes > full) {
			break
		}
		if op, wanted := p.dequeue(); wanted {
			f.ops, items, f.bytes = append(f.ops, op), items+next.items, f.bytes+next.bytes
		}
	}
	if len(f.ops) == 0 {
		return nil, 0
	}
	p.unanswered = append(p.unanswered, f)
	return f, p.unanswered[0].number
}

// doubt gives the broker's error for one of the frame's items, which says nothing
// of an earlier attempt unless it is about that.
func (f *frame[Op]) doubt(err *Error) *Error {
	if err == nil || !f.resent() || err.Is(ErrLockLost) || err.Is(ErrSessionLockLost) || err.Is(ErrOutOfOrder) {
		return err
	}
	return err.Unsure()
}
