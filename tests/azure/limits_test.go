package azure

import (
	"net"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/client"
)

// A stallingConn reads nothing more while stall is held.
type stallingConn struct {
	net.Conn
	stall sync.Mutex
}

func (c *stallingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.stall.Lock()
	defer c.stall.Unlock()
	return n, err
}

func TestAClientThatStopsReadingTakesFewMessages(t *testing.T) {
	const links, messages, size = 80, 80, 512 << 10
	r := newRig(t)
	r.queue("q")
	socket := &stallingConn{Conn: must(net.Dial("tcp", r.address))(r)}
	defer socket.Close()
	session := must(must(amqp.NewConn(r.ctx, socket, nil))(r).NewSession(r.ctx, nil))(r)
	for range links {
		must(session.NewReceiver(r.ctx, "q", &amqp.ReceiverOptions{Credit: messages}))(r)
	}
	socket.stall.Lock()
	defer socket.stall.Unlock()
	for range messages {
		must(r.own.Sender("q").Send(r.ctx, &client.Message{Body: make([]byte, size)}))(r)
	}
	// It holds 16 MiB, and what the sockets do.
	r.receive(r.receiver(r.sdk(), "q"), messages/4)
	assert.Positive(t, r.counts("q").Locked-messages/4)
}

func TestAMessageTooLargeForAReceiverIsDeadLetteredInTheEnd(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	r.send(r.sender(r.sdk(), "q"), string(make([]byte, 2000)), "small")
	receive := func(session *amqp.Session) (*amqp.Message, error) {
		return must(session.NewReceiver(r.ctx, "q", &amqp.ReceiverOptions{MaxMessageSize: 1000}))(r).Receive(r.ctx, nil)
	}
	session := r.genericSession(nil)
	for range 10 {
		_, err := receive(session)
		r.hasCondition(err, amqp.ErrCondMessageSizeExceeded, "for this receiver")
	}
	assert.Equal(t, "small", string(must(receive(session))(r).GetData()))

	r.send(r.sender(r.sdk(), "q"), string(make([]byte, 2000)))
	python := r.genericSession(&amqp.ConnOptions{Properties: map[string]any{"product": "azsdk-python-servicebus"}})
	assert.Len(t, must(receive(python))(r).GetData(), 2000)
}
