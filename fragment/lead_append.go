package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// A Batch is messages for one fragment, stored all together or not at all.
type Batch struct {
	Fragment ID
	// Messages are encoded and not empty, and must not change until Done.
	Messages [][]byte
	// Hashes and Identities have an item for each message, or none.
	Hashes     []uint32
	Identities [][]byte
	// Origin, if set, makes it safe to send the batch again.
	Origin *pb.Origin
	// Timed must be set if any message has a time to live or a schedule.
	Timed bool
	// Transfer is set for messages from an outbox.
	Transfer *pb.Transfer
	// Generation is that of the routing that chose the fragment.
	Generation uint32
	// Done gets an outcome for each message, or an error for all. It must not block.
	Done func([]Outcome, *api.Error)
}

// Append queues batches for the log, in order. It waits only if the queue is full.
func (l *Leader) Append(batches []*Batch) {
	requests := make([]*request, len(batches))
	for i, b := range batches {
		requests[i] = b.request()
	}
	l.queue.awaitRoom()
	l.queue.push(requests...)
}

// request cuts the batch into runs and blobs.
func (b *Batch) request() *request {
	cmd := &pb.Append{
		Sizes:  make([]uint32, len(b.Messages)),
		Hashes: b.Hashes, Identities: b.Identities, Origin: b.Origin, Timed: b.Timed, Transfer: b.Transfer, Generation: b.Generation,
	}
	r := &request{cmd: command(b.Fragment), done: func(result *Result) { b.Done(result.outcomes, result.err) }}
	r.cmd.Kind = &pb.Command_Append{Append: cmd}
	for i, m := range b.Messages {
		cmd.Sizes[i] = uint32(len(m))
		r.bytes += len(m)
	}
	for rest := b.Messages; len(rest) > 0; {
		n, bytes := 1, len(rest[0])
		for ; n < min(len(rest), maxRunMessages) && bytes+len(rest[n]) <= maxRunBytes; n++ {
			bytes += len(rest[n])
		}
		if bytes <= maxBlobBytes {
			r.blobs = append(r.blobs, rest[:n])
		} else {
			for part := range slices.Chunk(rest[0], maxBlobBytes) {
				r.blobs = append(r.blobs, [][]byte{part})
			}
		}
		cmd.RunLengths = append(cmd.RunLengths, uint32(n))
		rest = rest[n:]
	}
	return r
}
