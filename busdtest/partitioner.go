package busdtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

const (
	keysPerFragment = 2000
	// maxImbalance is how far a fragment's share may be from an even one. Chance alone gives about 0.07.
	maxImbalance = 0.25
)

// The last two have Java hash codes of the least int32, and of 0.
var oddKeys = []string{
	"", " ", "0", "-1", "-9223372036854775808", "1e999", "_", "a", "\x00", "Größe", "订单", "🙂", strings.Repeat("x", 128),
	"polygenelubricants", "f5a5a608",
}

// CheckPartitioner tries a partitioner on so many fragments, and returns what is wrong with it:
// an odd key that it fails on, a key that it moves from call to call or away from a fragment
// that is down, or shares more than 25% from even. Calls overlap, for the race detector's sake.
// message makes a message of a key; with nil, the key is its PartitionKey.
func CheckPartitioner(p client.Partitioner, fragments int, message func(key string) *client.Message) error {
	if fragments < 1 {
		return errors.New("there must be a fragment to choose")
	}
	if message == nil {
		message = func(key string) *client.Message { return &client.Message{PartitionKey: key} }
	}
	keys := slices.Clone(oddKeys)
	for i := range fragments * keysPerFragment {
		keys = append(keys, fmt.Sprint("customer-", i))
	}
	healthy := slices.Repeat([]client.FragmentInfo{{Available: true}}, fragments)
	ailing := slices.Clone(healthy)
	ailing[0].Available = false

	first, shares := make([]int, len(keys)), make([]int, fragments)
	choose := func(i int, among []client.FragmentInfo) (int, error) {
		index, err := p.Choose(message(keys[i]), among)
		if err != nil {
			err = fmt.Errorf("key %q: %w", keys[i], err)
		}
		return index, err
	}
	for i := range keys {
		var err error
		if first[i], err = choose(i, healthy); err != nil {
			return err
		}
		shares[first[i]]++
	}
	again := func(among []client.FragmentInfo, when string) error {
		for i := range slices.Backward(keys) {
			if index, err := choose(i, among); err != nil {
				return err
			} else if index != first[i] {
				return fmt.Errorf("key %q went to fragment %d, and %s to %d, which would break its order", keys[i], first[i], when, index)
			}
		}
		return nil
	}
	var calls errgroup.Group
	for range 2 {
		calls.Go(func() error { return again(healthy, "later") })
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	return errors.Join(again(ailing, "with fragment 0 down"), checkBalance(shares, len(keys)))
}

func checkBalance(shares []int, keys int) error {
	even := float64(keys) / float64(len(shares))
	for index, share := range shares {
		if ratio := float64(share) / even; ratio < 1-maxImbalance || ratio > 1+maxImbalance {
			return fmt.Errorf("fragment %d got %d of %d keys, which is %.2f times an even share", index, share, keys, ratio)
		}
	}
	return nil
}
