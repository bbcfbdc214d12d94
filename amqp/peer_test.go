package amqp

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A script is frames as a client sends them.
type script struct{ Encoder }

func (s *script) put(code Descriptor, payload []byte, fields ...Value) *script {
	return s.putOn(0, code, payload, fields...)
}

func (s *script) putOn(channel uint16, code Descriptor, payload []byte, fields ...Value) *script {
	s.frame(frameAMQP, channel, code, payload, func() {
		for _, v := range fields {
			s.Value(v)
		}
	})
	return s
}

func u(n uint32) Value   { return Encode(func(e *Encoder) { e.Uint(n) }) }
func str(s string) Value { return Encode(func(e *Encoder) { e.String(s) }) }
func flag(b bool) Value  { return Encode(func(e *Encoder) { e.Bool(b) }) }
func at(code Descriptor, fields ...Value) Value {
	return Encode(func(e *Encoder) {
		e.Composite(code, func() {
			for _, v := range fields {
				e.Value(v)
			}
		})
	})
}

// opening opens a connection with the smallest frames, and begins a session.
func opening(window uint32) *script {
	s := &script{Encoder{Buffer: []byte(headerAMQP)}}
	return s.put(descOpen, nil, str("peer"), nil, u(minFrameBytes)).put(descBegin, nil, nil, u(0), u(window), u(0))
}

func (s *script) attach(handle uint32, receives bool, address string) *script {
	return s.put(descAttach, nil, str(address), u(handle), flag(receives), nil, nil, at(descSource, str(address)), at(descTarget, str(address)))
}

func (s *script) transfer(handle, id uint32, more bool, payload []byte) *script {
	return s.put(descTransfer, payload, u(handle), u(id), nil, nil, nil, flag(more))
}

func (s *script) flow(received, window, count, credit uint32, drain bool) *script {
	return s.put(descFlow, nil, u(received), u(window), u(0), u(0), u(0), u(count), u(credit), nil, flag(drain))
}

// nodes is a handler with one node of each kind that the tests need.
type nodes struct {
	transfers    chan []byte
	dispositions chan Disposition
}

const testMessageBytes = 1000

func (nodes) Authenticate(_ string, response []byte) bool { return string(response) == "good" }

func (n nodes) ServeLink(l *Link) error {
	switch l.Name {
	case "missing":
		return Errorf(NotFound, "no such node")
	case "slow":
		<-l.Context().Done()
		return nil
	}
	l.Accept(Terms{
		Window: 4, MaxMessageBytes: testMessageBytes,
		OnTransfer: func(t Transfer) {
			if t.Err != nil {
				l.Settle(Answer{t.Delivery, State{Outcome: Rejected, Error: t.Err}})
			} else if l.Name != "hoard" {
				offer(n.transfers, append([]byte{}, t.Payload...))
				l.Settle(Answer{t.Delivery, State{Outcome: Accepted}})
			}
		},
		OnDisposition: func(d Disposition) { offer(n.dispositions, d) },
	})
	if l.Name == "late" { // its message is ready only once the peer has detached
		<-l.Context().Done()
		l.Send(Tag{}, true, []byte("last"))
		return nil
	}
	// A link that sends has three messages, or if it is "endless" no end of them.
	for sent := 0; l.Sends; {
		demand, ok := l.AwaitDemand()
		switch {
		case !ok:
			return nil
		case demand.Credit > 0 && (sent < 3 || l.Name == "endless"):
			l.Send(Tag{byte(sent)}, l.Name == "endless", make([]byte, testMessageBytes))
			l.Flush()
			sent++
		case demand.Drain:
			l.Drained()
		default:
			<-demand.Patience.Done()
		}
	}
	<-l.Context().Done()
	return nil
}

func offer[T any](to chan T, item T) {
	select {
	case to <- item:
	default:
	}
}

// A peer is the client's end of a connection.
type peer struct {
	testing.TB
	nodes
	conn   *Conn
	socket net.Conn
	in     *bufio.Reader
	// cause is why the connection closed.
	cause chan error
}

func connect(t testing.TB, adjust ...func(*Config)) *peer {
	config := Config{
		Container: "test", Mechanisms: []string{"PLAIN"}, IdleTimeout: time.Minute, CloseTimeout: time.Minute,
		Limits: Limits{Sessions: 2, Links: 3, PartialBytes: 1500, Unsettled: 100}, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range adjust {
		change(&config)
	}
	ours, theirs := net.Pipe()
	p := &peer{
		TB: t, nodes: nodes{make(chan []byte, 100), make(chan Disposition, 100)},
		socket: ours, in: bufio.NewReaderSize(ours, MaxFrameBytes), cause: make(chan error, 1),
	}
	p.conn = NewConn(theirs, config, p.nodes)
	go func() {
		p.cause <- p.conn.Serve()
		close(p.cause)
	}()
	require.NoError(t, ours.SetDeadline(time.Now().Add(30*time.Second)))
	t.Cleanup(func() {
		ours.Close()
		for range p.cause {
			continue
		}
	})
	return p
}

func (p *peer) send(s *script) {
	_, err := p.socket.Write(s.Buffer)
	require.NoError(p, err)
}

func (p *peer) expectHeader(want string) {
	got := make([]byte, len(want))
	_, err := io.ReadFull(p.in, got)
	require.NoError(p, err)
	require.Equal(p, want, string(got))
}

// open sends an opening and what follows it, and reads up to the begin.
func (p *peer) open(s *script) {
	p.send(s)
	p.expectHeader(headerAMQP)
	p.expect(descOpen)
	p.expect(descBegin)
}

func (p *peer) next() *frame {
	p.Helper()
	f := &frame{}
	require.NoError(p, f.read(p.in, frameAMQP))
	return f
}

func (p *peer) expect(code Descriptor) *frame {
	p.Helper()
	f := p.next()
	require.Equal(p, code, f.code)
	return f
}

func (p *peer) skipTo(code Descriptor) *frame {
	p.Helper()
	for {
		if f := p.next(); f.code == code {
			return f
		}
	}
}
