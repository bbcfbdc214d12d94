package amqp

import (
	"bufio"
	"encoding/binary"
)

// A frame is a header, a performative and, for a transfer, part of a message.
//
//	+----------+-----------------+----------+-------------+--------------+---------+
//	| size (4) | data offset (1) | type (1) | channel (2) | performative | payload |
//	+----------+-----------------+----------+-------------+--------------+---------+
type frame struct {
	channel uint16
	// The code is 0 in an empty frame, which only shows that the peer is there.
	composite
	payload []byte
}

const (
	// MaxFrameBytes is the largest frame that is read or written.
	MaxFrameBytes = 64 << 10
	// minFrameBytes is what every peer must take.
	minFrameBytes    = 512
	frameHeaderBytes = 8

	frameAMQP, frameSASL = 0, 1
)

// read reads the next frame, which is valid until the read after it.
func (f *frame) read(r *bufio.Reader, frameType byte) error {
	header, err := r.Peek(frameHeaderBytes)
	if err != nil {
		return err
	}
	size, offset := binary.BigEndian.Uint32(header), 4*uint32(header[4])
	switch {
	case size > MaxFrameBytes:
		return Errorf(FramingError, "a frame has %d bytes, limit is %d", size, MaxFrameBytes)
	case offset < frameHeaderBytes || offset > size || header[5] != frameType:
		return Errorf(FramingError, "a frame's header is malformed: %x", header)
	}
	whole, err := r.Peek(int(size))
	if err != nil {
		return err
	}
	_, _ = r.Discard(len(whole)) // they are buffered
	if f.channel, f.code = binary.BigEndian.Uint16(whole[6:]), 0; offset == size {
		return nil
	}
	var performative Value
	if performative, f.payload, err = Cut(whole[offset:]); err != nil {
		return err
	}
	if f.parse(performative); f.code == 0 {
		return Errorf(DecodeError, "a frame does not begin with a performative")
	}
	return f.err
}

// frame writes a frame and returns its size. Callers write every field, even the
// last nulls, since some peers find a field by its place without checking the count.
func (e *Encoder) frame(frameType byte, channel uint16, code Descriptor, payload []byte, fields func()) int {
	start := len(e.Buffer)
	e.Buffer = append(e.Buffer, 0, 0, 0, 0, frameHeaderBytes/4, frameType, byte(channel>>8), byte(channel))
	if code != 0 {
		e.Composite(code, fields)
	}
	e.Buffer = append(e.Buffer, payload...)
	size := len(e.Buffer) - start
	binary.BigEndian.PutUint32(e.Buffer[start:], uint32(size))
	return size
}
