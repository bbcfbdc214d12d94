package budget

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/busd/busd/api"
)

const (
	// callBytes is added to each request, for its goroutine and headers.
	callBytes = 4 << 10
	// minBufferBytes is more than gRPC needs before it gives a buffer back to its pool.
	minBufferBytes = 2 << 10
)

// A wire is gRPC's own stream. RecvMsg would take in a whole message before anyone
// could know its size, so requests are read from this, which leaves the rest with the client.
type wire interface {
	// ReadMessageHeader fills a buffer of any size.
	ReadMessageHeader([]byte) error
	RecvCompress() string
}

// A request is one that has begun to arrive.
type request struct {
	wire
	left       int
	compressed bool
}

func nextRequest(ctx context.Context, limit int) (*request, error) {
	r := &request{wire: grpc.ServerTransportStreamFromContext(ctx).(wire)}
	var header [5]byte
	if err := r.ReadMessageHeader(header[:]); err != nil {
		return nil, err
	}
	if header[0] > 1 {
		return nil, status.Errorf(codes.Internal, "a message has the unknown format %d", header[0])
	}
	r.left, r.compressed = int(binary.BigEndian.Uint32(header[1:])), header[0] == 1
	return r, checkLength(r.left, limit)
}

func checkLength(length, limit int) error {
	if length < 0 || length > limit {
		return status.Errorf(codes.ResourceExhausted, "the request is %s", api.OverLimit(length, limit))
	}
	return nil
}

func (r *request) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	p = p[:min(len(p), r.left)]
	if err := r.ReadMessageHeader(p); errors.Is(err, io.EOF) {
		return 0, io.ErrUnexpectedEOF
	} else if err != nil {
		return 0, err
	}
	r.left -= len(p)
	return len(p), nil
}

// read keeps some bytes while it waits for memory.
func (r *request) read(h *Hold, kept, limit int, allocate func(int) *[]byte) (*[]byte, error) {
	if err := h.admit(r.left+callBytes, kept); err != nil {
		return nil, err
	}
	if !r.compressed {
		data := allocate(r.left)
		return data, h.fill(r, *data)
	}
	compressor := encoding.GetCompressor(r.RecvCompress())
	if compressor == nil {
		return nil, status.Errorf(codes.Internal, "a message is compressed, and its call names no compression")
	}
	h.pace().Begin()
	defer h.pace().End()
	expanded, err := compressor.Decompress(r)
	if err != nil {
		return nil, unreadable(err)
	}
	if closer, ok := expanded.(io.Closer); ok {
		defer closer.Close()
	}
	data, err := h.ReadAll(expanded, -1, limit)
	if err != nil {
		return nil, unreadable(err)
	}
	return &data, checkLength(len(data), limit)
}

func unreadable(err error) error {
	if _, worded := status.FromError(err); worded {
		return err
	}
	return status.Errorf(codes.Internal, "cannot unmarshal the request: %v", err)
}

// readOnly reads a plain call's request, which owns its bytes.
func (d *Door) readOnly(h *Hold, into api.Decoder) error {
	r, err := nextRequest(h.ctx, d.MaxBytes)
	if err != nil {
		return unreadable(err)
	}
	kept := min(r.left, h.use.small.budget.WindowBytes()) + StreamBytes
	data, err := r.read(h, kept, d.MaxBytes, func(n int) *[]byte { return new(make([]byte, n)) })
	if err == nil {
		err = d.Codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(*data)}, &api.Borrowed{Into: into})
	}
	return unreadable(err)
}

func (s *Stream) lend(frame *api.Borrowed) error {
	s.window.Release()
	s.window = nil
	r, err := nextRequest(s.ctx, s.door.MaxBytes)
	if err != nil {
		return err
	}
	b := s.requests.small.budget
	l, kept := &loan{hold: s.requests.Hold(s.ctx, s.peer)}, b.WindowBytes()
	// Starting a send may wait too, for its store. A large one's hold has room for the window.
	if s.requests == b.Sends && r.left+callBytes <= SmallBytes {
		l.window, kept = s.requests.small.lobby.Claim(), 0
		if err := l.window.Resize(b.WindowBytes()); err != nil {
			return err
		}
	}
	data, err := r.read(l.hold, kept, s.door.MaxBytes, borrow)
	if err != nil {
		l.end()
		return unreadable(err)
	}
	s.window = l.window
	buffer := mem.NewBuffer(data, l)
	defer buffer.Free()
	return unreadable(s.door.Codec.Unmarshal(mem.BufferSlice{buffer}, frame))
}

func borrow(length int) *[]byte {
	data := api.Buffers.Get(max(length, minBufferBytes))
	*data = (*data)[:length]
	return data
}

// A loan is the memory of a stream's request. It is that buffer's pool, and so hears of its return.
type loan struct {
	mem.NopBufferPool
	hold   *Hold
	window *Claim
}

func (l *loan) Put(data *[]byte) {
	api.Buffers.Put(data)
	l.end()
}

func (l *loan) end() {
	l.hold.Release()
	l.window.Release()
}
