// Package budget shares out a node's memory. It is not public API.
//
// A [Budget] sets aside what the program and the stores need, and divides the
// rest into pools, so that no kind of work can starve another. Some pools may
// also borrow from a common part.
//
// A [Hold] is for bytes on their way through. It waits its turn, and large
// messages queue apart from small ones. A [Claim] is for what stays as long as a
// client likes, such as a connection. It is refused when there is no room.
//
// Waiting always ends. A hold gives up what it has before it waits. Work that
// other nodes hand over has pools of its own, which wait only for the disk. And
// a [Peer] that is too slow with what it holds is disconnected once others wait.
//
// Files:
//
//	shares                  budget.go pool.go hold.go metrics.go
//	slow clients            peer.go read.go
//	gRPC within the budget  door*.go
package budget
