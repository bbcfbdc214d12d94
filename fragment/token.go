package fragment

import (
	"encoding/binary"

	"github.com/busd/busd/api"
)

// A Token names one lock on one message or session. It is the size of a UUID, as Azure's are.
//
//	+--------------+--------------+-------------+----------+-----------+
//	| subqueue (1) | fragment (1) | counter (6) | term (3) | nonce (5) |
//	+--------------+--------------+-------------+----------+-----------+
type Token [16]byte

const (
	nonceBits = 40
	nonceMask = 1<<nonceBits - 1
)

// sessionLock stands in place of the subqueue in the token of a session's lock, whose counter is 0.
const sessionLock Kind = 0xff

// salt sets an entity's nonces apart. The entities of a store share one count of
// them, so a retry with another's token would otherwise read as settled.
func salt(entity uint64) uint64 { return entity * 0x9e3779b97f4a7c15 >> (64 - nonceBits) }

func newToken(entity uint64, kind Kind, sequence, term, nonce uint64) (t Token) {
	binary.BigEndian.PutUint64(t[:], uint64(kind)<<56|sequence)
	binary.BigEndian.PutUint64(t[8:], term<<nonceBits|(nonce+salt(entity))&nonceMask)
	return t
}

// ParseToken checks the form of a token.
func ParseToken(b []byte) (Token, *api.Error) {
	if len(b) != len(Token{}) {
		return Token{}, api.ErrInvalidArgument.Withf("a lock token has %d bytes, not %d", len(Token{}), len(b))
	}
	return Token(b), nil
}

// Fragment is the index of the fragment that granted the lock.
func (t Token) Fragment() uint32 { return api.FragmentOfToken(t[:]) }

// Subqueue is where the locked message is.
func (t Token) Subqueue() api.Subqueue { return api.Subqueue(t.kind()) }

// IsSession reports whether the lock is a session's, and not a message's.
func (t Token) IsSession() bool { return t.kind() == sessionLock }

// Place orders tokens by subqueue, fragment and message.
func (t Token) Place() uint64 { return binary.BigEndian.Uint64(t[:]) }

func (t Token) kind() Kind      { return Kind(t[0]) }
func (t Token) counter() uint64 { return api.CounterOf(t.Place()) }

func (t Token) nonce(entity uint64) uint64 {
	return (binary.BigEndian.Uint64(t[8:]) - salt(entity)) & nonceMask
}

func (t Token) inTerm(term uint64) bool {
	return binary.BigEndian.Uint64(t[8:])&^nonceMask == term<<nonceBits
}
