package azure

import (
	"time"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

// What one connection may hold. docs/azure.md lists these.
var (
	strangerLimits = amqp.Limits{Sessions: 256, Links: 16, PartialBytes: maxTokenRequestBytes, Unsettled: 64}
	admittedLimits = amqp.Limits{Sessions: 10_000, Links: 10_000, PartialBytes: 128 << 20, Unsettled: 250_000}
)

const (
	// admissionTime is how long a connection may go without a valid token.
	admissionTime = 20 * time.Second
	idleTimeout   = 4 * time.Minute
	closeTimeout  = 5 * time.Second

	// maxIntakeBytes bounds what a connection has sent and not had answered. Past it, reading waits.
	maxIntakeBytes = 32 << 20
	// maxHeldBytes bounds the messages that a connection's links have taken and not yet sent.
	maxHeldBytes = 16 << 20

	// These are the credit of a link.
	sendWindow, requestWindow, tokenWindow = 1000, 256, 16
	// maxRequests is how many of a connection's management requests run at once.
	maxRequests          = 32
	maxRequestBytes      = api.MaxFrameBytes
	maxTokenRequestBytes = 16 << 10

	maxClaims           = 10_000
	maxTransactions     = 1000
	maxTransactionBytes = 4 * api.MaxTransactionBytes
)
