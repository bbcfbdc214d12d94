package amqp

import (
	"errors"
	"io"
	"math"
	"time"
)

const (
	headerAMQP = "AMQP\x00\x01\x00\x00"
	headerSASL = "AMQP\x03\x01\x00\x00"

	saslOK, saslRefused = 0, 1
)

var (
	errProtocol = errors.New("the peer does not speak AMQP 1.0")
	errRefused  = errors.New("the peer's SASL credentials were refused")
)

// handshake takes the connection through SASL, if the peer wants that, and opens it.
func (c *Conn) handshake() error {
	header, err := c.readHeader()
	if err == nil && header == headerSASL {
		if err = c.authenticate(); err == nil {
			header, err = c.readHeader()
		}
	}
	if err != nil {
		return err
	}
	if header != headerAMQP {
		c.locked(func() { c.out.Buffer = append(c.out.Buffer, headerSASL...) })
		return errProtocol
	}
	c.locked(c.sendOpen)

	var f frame
	for f.code == 0 {
		if err := f.read(c.in, frameAMQP); err != nil {
			return err
		}
	}
	if f.code != descOpen {
		return Errorf(IllegalState, "the first frame is not an open")
	}
	frameBytes, idle := f.uintOr(2, math.MaxUint32), time.Duration(f.uintOr(4, 0))*time.Millisecond
	if frameBytes < minFrameBytes || idle != 0 && idle < minPeerIdle {
		return Errorf(InvalidField, "max-frame-size must be %d or more, and idle-time-out %v or more", minFrameBytes, minPeerIdle)
	}
	c.product = f.fields[9].Get("product").Text()
	c.locked(func() {
		c.frameBytes, c.channelMax = int(min(frameBytes, MaxFrameBytes)), min(f.uintOr(3, math.MaxUint16), math.MaxUint16)
		if idle != 0 {
			c.heartbeat.Reset(min(idle/2, maxHeartbeat))
		}
	})
	return f.err
}

func (c *Conn) readHeader() (string, error) {
	var header [len(headerAMQP)]byte
	_, err := io.ReadFull(c.in, header[:])
	return string(header[:]), err
}

func (c *Conn) authenticate() error {
	e := &c.out
	c.locked(func() {
		e.Buffer = append(e.Buffer, headerSASL...)
		e.frame(frameSASL, 0, descSASLMechanisms, nil, func() { e.Symbols(c.config.Mechanisms) })
	})
	var f frame
	if err := f.read(c.in, frameSASL); err != nil {
		return err
	}
	code, err := uint8(saslRefused), errRefused
	if f.code == descSASLInit && c.handler.Authenticate(f.fields[0].Text(), f.fields[1].Bytes()) {
		code, err = saslOK, nil
	}
	c.locked(func() {
		e.frame(frameSASL, 0, descSASLOutcome, nil, func() {
			e.Ubyte(code)
			e.Null()
		})
	})
	return err
}

func (c *Conn) sendOpen() {
	e := &c.out
	e.Buffer, c.opened = append(e.Buffer, headerAMQP...), true
	c.send(0, descOpen, func() {
		e.String(c.config.Container)
		e.Null()
		e.Uint(MaxFrameBytes)
		e.Ushort(math.MaxUint16)
		e.Uint(uint32(c.config.IdleTimeout.Milliseconds() / 2)) // half, as the standard advises
		e.nulls(5)
	})
}
