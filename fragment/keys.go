package fragment

import (
	"encoding/binary"
	"math"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
)

// An ID names a fragment of a queue or topic.
type ID struct {
	Entity uint64
	Index  uint32
}

// Locate gives the fragment that holds part of an entity, and the entity's number
// as a consumer there: a subscription's id, or 0 for the queue or topic itself.
func Locate(entity *catalogpb.Entity, index uint32) (id ID, consumer uint64) {
	if entity.Topic != 0 {
		return ID{entity.Topic, index}, entity.Id
	}
	return ID{entity.Id, index}, 0
}

// A List is one ordered set of messages within a fragment.
type List struct {
	Consumer uint64
	Kind     Kind
	// Target is the entity that an outbox delivers to.
	Target uint64
}

// A Kind tells a consumer's lists apart.
type Kind uint64

// The kinds of list. The first three are the subqueues.
const (
	Main                = Kind(api.Subqueue_SUBQUEUE_MAIN)
	DeadLetters         = Kind(api.Subqueue_SUBQUEUE_DEAD_LETTER)
	TransferDeadLetters = Kind(api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER)
	// Scheduled messages wait in the queue or topic itself.
	Scheduled Kind = 3
	Outbox    Kind = 4
	// sessionStates has no messages, only a tally.
	sessionStates Kind = 5
	// overflow holds a topic's messages whose copies did not fit in the entry that stored them.
	overflow Kind = 6
)

// timed reports whether a list's messages wait for a timer to enqueue them.
func (k Kind) timed() bool { return k == Scheduled || k == overflow }

func (l List) sibling(kind Kind) List { return List{Consumer: l.Consumer, Kind: kind} }

func (l List) record() *pb.List {
	return &pb.List{Consumer: l.Consumer, Kind: uint64(l.Kind), Target: l.Target}
}

func listOf(record *pb.List) List { return List{record.Consumer, Kind(record.Kind), record.Target} }

// A fragment's keys lie in three spaces, under its id (entity:8, index:2) and then a
// consumer (8). The directory is small and is read when the store opens; the rest
// never is. A list is its kind (1) and target (8).
//
//	0                                       Numbering
//	1 <id> <consumer> d                     catalogpb.Entity
//	1 <id> 0          h                     Header
//	1 <id> <consumer> l <list>              Tally
//	1 <id> 0          m                     Residence
//	1 <id> <consumer> v                     Redrive
//	2 <id> 0          d <identity>          deduppb.Record
//	2 <id> <consumer> n ...                 session.Index
//	2 <id> <consumer> o                     Owner
//	2 <id> <consumer> r <list> <last:8>     Run
//	2 <id> 0          s <sender>            Sender
//	2 <id> 0          t <due:8> <serial:8>  Timer; a run's has the run's key from <consumer> on
//	2 <id> 0          u <outbox>            Source
//	2 <id> 0          x <era:8> <id>        txnpb.Verdict
//	2 <id> max        z <blob:8>            Sharing
//	3 <id> 0          b <blob:8>            Blob: while it arrives, the alias of its source's blob
const (
	directorySpace = 1
	dataSpace      = 2
	aliasSpace     = 3

	definitionKind = 'd'
	headerKind     = 'h'
	tallyKind      = 'l'
	residenceKind  = 'm'
	redriveKind    = 'v'

	dedupKind   = 'd'
	sessionKind = 'n'
	ownerKind   = 'o'
	runKind     = 'r'
	senderKind  = 's'
	timerKind   = 't'
	sourceKind  = 'u'
	verdictKind = 'x'
	sharingKind = 'z'

	aliasKind = 'b'

	consumerOffset = 11
	kindOffset     = consumerOffset + 8

	// lastConsumer puts Sharing records after the runs that they count, for the sake of a drop.
	lastConsumer = math.MaxUint64
)

// IDKeyBytes is how much of a key names its space and fragment.
const IDKeyBytes = consumerOffset

var (
	numberingKey = []byte{0}
	bigEndian    = binary.BigEndian
)

func (id ID) key(space byte, consumer uint64, kind byte, rest ...byte) []byte {
	key := append(make([]byte, 0, 64), space)
	key = bigEndian.AppendUint64(key, id.Entity)
	key = bigEndian.AppendUint16(key, uint16(id.Index))
	key = bigEndian.AppendUint64(key, consumer)
	return append(append(key, kind), rest...)
}

// span bounds the keys of a subscription, or for consumer 0 of the whole fragment.
func (id ID) span(space byte, consumer uint64) (from, to []byte) {
	if consumer == 0 {
		return id.key(space, 0, 0), id.key(space, lastConsumer, 0xff)
	}
	return id.key(space, consumer, 0), id.key(space, consumer, 0xff)
}

func parseKey(key []byte) (id ID, consumer uint64, kind byte) {
	return ID{bigEndian.Uint64(key[1:]), uint32(bigEndian.Uint16(key[9:]))}, bigEndian.Uint64(key[consumerOffset:]), key[kindOffset]
}

func (id ID) listKey(space, kind byte, list List) []byte {
	return bigEndian.AppendUint64(id.key(space, list.Consumer, kind, byte(list.Kind)), list.Target)
}

// parseList gives the list in the key of a tally or run.
func parseList(key []byte) List {
	return List{bigEndian.Uint64(key[consumerOffset:]), Kind(key[kindOffset+1]), bigEndian.Uint64(key[kindOffset+2:])}
}

func (id ID) definitionKey(consumer uint64) []byte {
	return id.key(directorySpace, consumer, definitionKind)
}

func (id ID) redriveKey(consumer uint64) []byte { return id.key(directorySpace, consumer, redriveKind) }

func (id ID) headerKey() []byte         { return id.key(directorySpace, 0, headerKind) }
func (id ID) tallyKey(list List) []byte { return id.listKey(directorySpace, tallyKind, list) }

// A run is keyed by its last counter, so that a seek to any of its messages finds it.
func (id ID) runKey(list List, last uint64) []byte {
	return bigEndian.AppendUint64(id.listKey(dataSpace, runKind, list), last)
}

func (id ID) sharingKey(blob uint64) []byte {
	return bigEndian.AppendUint64(id.key(dataSpace, lastConsumer, sharingKind), blob)
}

func (id ID) residenceKey() []byte { return id.key(directorySpace, 0, residenceKind) }

func (id ID) aliasKey(blob uint64) []byte {
	return bigEndian.AppendUint64(id.key(aliasSpace, 0, aliasKind), blob)
}

func (id ID) timerKey(due int64, name ...byte) []byte {
	return append(bigEndian.AppendUint64(id.key(dataSpace, 0, timerKind), uint64(due)), name...)
}

func (id ID) runTimerKey(due int64, runKey []byte) []byte {
	return id.timerKey(due, runKey[consumerOffset:]...)
}

// parseTimerKey gives a timer's time and, if it is a run's, that run's key.
func parseTimerKey(key []byte) (due int64, runKey []byte) {
	return int64(bigEndian.Uint64(key[kindOffset+1:])), append(key[:consumerOffset:consumerOffset], key[kindOffset+9:]...)
}

func (id ID) ownerKey(consumer uint64) []byte { return id.key(dataSpace, consumer, ownerKind) }

func (id ID) sessions(consumer uint64) session.Index {
	return session.Index{Prefix: id.key(dataSpace, consumer, sessionKind)}
}
