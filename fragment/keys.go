package fragment

import (
	"encoding/binary"

	"github.com/busd/busd/api"
)

// An ID names a fragment.
type ID struct {
	Entity uint64
	Index  uint32
}

// A List is one ordered set of messages within a fragment.
type List uint64

// The lists of a queue.
const (
	Main        = List(api.Subqueue_SUBQUEUE_MAIN)
	DeadLetters = List(api.Subqueue_SUBQUEUE_DEAD_LETTER)
)

// A fragment's keys lie under its id (entity:8, index:2) in two spaces. The
// directory is small and is read when the store opens; the rest never is.
//
//	0                                 Numbering
//	1 <id> d                          catalogpb.Entity
//	1 <id> h                          Header
//	1 <id> l <list:8>                 Tally
//	2 <id> d <identity>               deduppb.Record
//	2 <id> r <list:8> <last counter>  Run
//	2 <id> s <sender>                 Sender
//	2 <id> t <due:8> <serial:8>       Timer
const (
	directorySpace = 1
	dataSpace      = 2

	definitionKind = 'd'
	headerKind     = 'h'
	tallyKind      = 'l'

	dedupKind  = 'd'
	runKind    = 'r'
	senderKind = 's'
	timerKind  = 't'

	kindOffset = 11
)

var numberingKey = []byte{0}

func (id ID) key(space, kind byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, kindOffset+1+16), space)
	key = binary.BigEndian.AppendUint64(key, id.Entity)
	key = binary.BigEndian.AppendUint16(key, uint16(id.Index))
	key = append(key, kind)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// parseKey gives a key's fragment and kind.
func parseKey(key []byte) (ID, byte) {
	return ID{binary.BigEndian.Uint64(key[1:]), uint32(binary.BigEndian.Uint16(key[9:]))}, key[kindOffset]
}

// firstNumber gives the number that follows a key's kind.
func firstNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[kindOffset+1:]) }

func (id ID) definitionKey() []byte     { return id.key(directorySpace, definitionKind) }
func (id ID) headerKey() []byte         { return id.key(directorySpace, headerKind) }
func (id ID) tallyKey(list List) []byte { return id.key(directorySpace, tallyKind, uint64(list)) }

// A run is keyed by its last counter, so that a seek to any of its messages finds it.
func (id ID) runKey(list List, last uint64) []byte {
	return id.key(dataSpace, runKind, uint64(list), last)
}

func (id ID) senderKey(sender []byte) []byte { return append(id.key(dataSpace, senderKind), sender...) }

func (id ID) timerKey(due int64, serial uint64) []byte {
	return id.key(dataSpace, timerKind, uint64(due), serial)
}
