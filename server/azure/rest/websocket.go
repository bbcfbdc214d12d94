package rest

import (
	"context"
	"net"
	"strings"

	"github.com/coder/websocket"

	"github.com/busd/busd/server/azure/port"
)

const webSocketPath = "$servicebus/websocket"

func (c *call) isWebSocket() bool { return strings.EqualFold(c.path, webSocketPath) }

// upgrade leaves credentials to AMQP.
func (c *call) upgrade() {
	// The origin has been screened, where there are no keys to keep a page out.
	socket, err := websocket.Accept(c.w, c.Request, &websocket.AcceptOptions{Subprotocols: []string{"AMQPWSB10", "amqp"}, InsecureSkipVerify: true})
	if err == nil { // else it has answered
		c.AMQP(webSocket{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), c.conn.Conn})
	}
}

type webSocket struct {
	net.Conn
	under *port.Conn
}

func (w webSocket) Trust() { w.under.Trust() }
