package api

import (
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
)

// Buffers is the pool through which messages pass. Unlike gRPC's own it does not
// clear a buffer, which costs as much as filling it, so a user must fill all that it asks for.
var Buffers mem.BufferPool = &bufferPool{}

// bufferPool has a class for each power of two up to 2 MiB. Larger buffers are not kept.
type bufferPool struct{ classes [22]sync.Pool }

func (p *bufferPool) Get(length int) *[]byte {
	class := bits.Len(uint(max(length, 1) - 1))
	if class >= len(p.classes) {
		return new(make([]byte, length))
	}
	if buffer, ok := p.classes[class].Get().(*[]byte); ok {
		*buffer = (*buffer)[:length]
		return buffer
	}
	return new(make([]byte, length, 1<<class))
}

func (p *bufferPool) Put(buffer *[]byte) {
	if class := bits.Len(uint(cap(*buffer))) - 1; class >= 0 && class < len(p.classes) {
		p.classes[class].Put(buffer)
	}
}
