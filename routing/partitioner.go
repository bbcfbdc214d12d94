package routing

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf16"

	"github.com/busd/busd/api"
	"github.com/busd/busd/filter"
)

// A partitioner names a key's position among the shared fragments. The default, which goes by slots, is nil.
type partitioner func(key string) (uint32, error)

func newPartitioner(name string, count uint32) (partitioner, error) {
	switch name {
	case "":
		return nil, nil
	case api.Murmur2:
		return func(key string) (uint32, error) { return murmur2(key) & math.MaxInt32 % count, nil }, nil
	case api.JavaHashCode:
		return func(key string) (uint32, error) { return springHash(key) % count, nil }, nil
	case api.SenderChooses:
		return func(string) (uint32, error) { return 0, errNeedsFragment }, nil
	}
	selector, err := filter.CompileSelector(name, count)
	switch {
	case err != nil:
	case selector.BeyondKey() != "":
		err = fmt.Errorf("partitioner: %s is unknown", selector.BeyondKey())
	case selector.Constant():
		err = fmt.Errorf("partitioner: %s is the same for every key", name)
	}
	if err != nil {
		return nil, api.ErrInvalidArgument.Withf("%v; write %s, or an expression over key and fragments, such as number(key) %% fragments",
			err, strings.Join(partitionerNames, ", "))
	}
	return func(key string) (uint32, error) { return selector.Select(key, count) }, nil
}

var partitionerNames = []string{api.ConsistentHash, api.Murmur2, api.JavaHashCode, api.SenderChooses}

var errNeedsFragment = errors.New("a message with a key must name its fragment")

// murmur2 is Austin Appleby's 32-bit MurmurHash2, with Kafka's seed.
func murmur2(key string) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	littleEndian := func(s string) (word uint32) {
		for i := range len(s) {
			word |= uint32(s[i]) << (8 * i)
		}
		return word
	}
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := littleEndian(key[:4]) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if key != "" {
		hash = (hash ^ littleEndian(key)) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}

// javaHashCode is that of a java.lang.String, which is over UTF-16.
func javaHashCode(key string) (hash int32) {
	for _, r := range key {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	return hash
}

// springHash is the hash code's magnitude, or 0 for the one that has none in 31 bits.
func springHash(key string) uint32 {
	hash := javaHashCode(key)
	return uint32(max(hash, -hash, 0))
}
