package api

import (
	"bytes"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// Transport settings of both ends. Fixed windows spare the pings by which gRPC would size them.
const (
	StreamWindowBytes     = 4 << 20
	ConnectionWindowBytes = 16 << 20
	SocketBufferBytes     = 256 << 10
)

// Codec is gRPC's protobuf codec, made faster for the types of this package.
// The strings and bytes of a decoded value share one buffer, which any of them
// keeps alive.
type Codec struct{}

// A Decoder is a generated message, or stands in for one that is being read.
type Decoder interface{ UnmarshalVTUnsafe([]byte) error }

type encoder interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

var standardCodec = encoding.GetCodecV2(proto.Name)

// Borrowed has [Codec] decode into a buffer from [Buffers].
type Borrowed struct {
	Into   Decoder
	buffer mem.Buffer
}

// Return gives the buffer back. The strings and bytes of Into are then no longer valid.
func (b *Borrowed) Return() {
	if b.buffer != nil {
		b.buffer.Free()
	}
}

// Encoded is what [Codec] has marshalled already.
type Encoded mem.BufferSlice

// Name implements [encoding.CodecV2].
func (Codec) Name() string { return proto.Name }

// Marshal implements [encoding.CodecV2].
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.(Encoded); ok {
		return mem.BufferSlice(encoded), nil
	}
	m, ok := v.(encoder)
	if !ok {
		return standardCodec.Marshal(v)
	}
	size := m.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		buf := make([]byte, size)
		_, err := m.MarshalToSizedBufferVT(buf)
		return mem.BufferSlice{mem.SliceBuffer(buf)}, err
	}
	buf := Buffers.Get(size)
	_, err := m.MarshalToSizedBufferVT(*buf)
	return mem.BufferSlice{mem.NewBuffer(buf, Buffers)}, err
}

// Unmarshal implements [encoding.CodecV2].
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	if b, ok := v.(*Borrowed); ok {
		b.buffer = data.MaterializeToBuffer(Buffers)
		return b.Into.UnmarshalVTUnsafe(b.buffer.ReadOnlyData())
	}
	m, ok := v.(Decoder)
	if !ok {
		return standardCodec.Unmarshal(data, v)
	}
	// gRPC reuses data, so it is copied: by Join, which does not clear memory first.
	parts := make([][]byte, len(data))
	for i, buf := range data {
		parts[i] = buf.ReadOnlyData()
	}
	return m.UnmarshalVTUnsafe(bytes.Join(parts, nil))
}
