// Package backup is the format of a backup file. It knows nothing of what the stores
// hold, and is not public API. Numbers are big-endian.
//
//	"busd-backup\n" | format (4) | sum
//	frame: store format (4) | stores (4) | Unix microseconds (8)
//	frames: the parts of the catalog, and then of each store, as package store exports them
//	an empty frame
//
// A frame is its length (4), a sum, its bytes and a sum. Each sum (4) is the CRC-32C of
// all the file before it but the other sums, so no frame can be dropped or moved unseen.
// The first line stays the same in every format.
package backup
