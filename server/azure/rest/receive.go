package rest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

const defaultWaitSeconds, maxWaitSeconds = 60, 300

// maxIgnoredBytes allows for clients that give every POST a body.
const maxIgnoredBytes = 64 << 10

// receive takes one message, under a lock or for good.
func (c *call) receive(remove bool) error {
	wait, err := c.number("timeout", defaultWaitSeconds, 0, maxWaitSeconds)
	if err != nil {
		return err
	}
	// Until the body has been read, net/http would not notice that the caller has gone.
	if _, err := io.Copy(io.Discard, http.MaxBytesReader(c.w, c.Body, maxIgnoredBytes)); err != nil {
		return api.ErrInvalidArgument.Withf("a receive takes no body: %v", err)
	}
	receiver, err := c.Broker.Receiver(c.entity, c.subqueue, nil)
	if err != nil {
		return err
	}
	receiver.Holder, receiver.Memory = c.RemoteAddr, c.out
	held, release := new(access.Connection).Hold(c.Context(), c.grant)
	defer release()
	ctx, cancel := context.WithTimeout(held, time.Duration(wait)*time.Second)
	defer cancel()
	response, err := receiver.Receive(ctx, 1, broker.MaxResponseBytes)
	if err != nil {
		return err
	}
	if err := cmp.Or(context.Cause(held), c.grant.Revoked()); err != nil {
		_ = receiver.Release(response.Deliveries) // it has no session
		return err
	}
	status := http.StatusCreated
	if remove {
		status = http.StatusOK
		if response, err = receiver.Delete(response.Deliveries); err != nil {
			return err
		}
	}
	if len(response.Deliveries) == 0 {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return c.replyDelivery(status, response.Deliveries[0])
}

func (c *call) replyDelivery(status int, d *api.Delivery) error {
	m := &api.Message{}
	if err := m.UnmarshalVTUnsafe(d.EncodedMessage); err != nil {
		return api.ErrInternal.Withf("message %d is unreadable: %v", d.Sequence, err)
	}
	h, fields, properties := c.w.Header(), fieldsOf(d, m), map[string]*api.Value{}
	maps.Copy(properties, m.Properties)
	for name, text := range map[string]string{"DeadLetterReason": d.DeadLetterReason, "DeadLetterErrorDescription": d.DeadLetterDescription} {
		if text != "" {
			properties[name] = api.ValueOf(text)
		}
	}
	writeProperties(h, properties)
	h["Content-Type"] = nil // so that none is guessed
	if m.ContentType != "" && !strings.ContainsFunc(m.ContentType, func(c rune) bool { return c < ' ' || c > '~' }) {
		h.Set("Content-Type", m.ContentType)
	}
	h[fieldsHeader] = []string{headerJSON(fields)}
	if fields.LockToken != "" {
		h.Set("Location", c.url(fmt.Sprintf("%s/messages/%d/%s", c.address, d.Sequence, fields.LockToken), nil))
	}
	h.Set("Content-Length", strconv.Itoa(len(m.Body)))
	c.w.WriteHeader(status)
	_ = c.out.WriteAll(c.w, m.Body) // if the caller has gone, its lock lapses
	return nil
}

// lockToken alone names the message, so the id or number before it is not looked at.
func (c *call) lockToken() []byte {
	token, _ := uuid.Parse(c.item) // the route has checked it
	return token[:]
}

func (c *call) settle(action api.Action) error {
	settling, err := c.Broker.Settle(&api.SettleRequest{Entity: c.entity, Settlements: []*api.Settlement{{LockToken: c.lockToken(), Action: action}}})
	if err != nil {
		return err
	}
	if failures := settling.Wait(); len(failures) > 0 {
		return failures[0].Error
	}
	return nil
}

func (c *call) renew() error {
	response, err := c.Broker.Renew(&api.RenewRequest{Entity: c.entity, LockTokens: [][]byte{c.lockToken()}})
	if err != nil {
		return err
	}
	if len(response.Failures) > 0 {
		return response.Failures[0].Error
	}
	until := httpTime(time.UnixMicro(response.LockedUntilUnixMicros))
	c.w.Header()[fieldsHeader] = []string{headerJSON(map[string]string{"LockedUntilUtc": until})}
	return nil
}
