package busdtest_test

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
)

func TestCheckPartitioner(t *testing.T) {
	hash := func(m *client.Message, n int) int { return int(crc32.ChecksumIEEE([]byte(m.PartitionKey)) % uint32(n)) }
	type all = []client.FragmentInfo
	assert.NoError(t, busdtest.CheckPartitioner(func(m *client.Message, f all) int { return hash(m, len(f)) }, 4, nil))
	for says, p := range map[string]client.Partitioner{
		`key "": the partitioner panicked`: func(m *client.Message, f all) int { return int(m.PartitionKey[0]) % len(f) },
		"chose fragment -":                 func(m *client.Message, f all) int { return int(int8(hash(m, 256))) % len(f) },
		"and later to":                     func(_ *client.Message, f all) int { return rand.IntN(len(f)) },
		"times an even share":              func(m *client.Message, f all) int { return hash(m, len(f)+1) % len(f) },
		"with fragment 0 down": func(m *client.Message, f all) int {
			if index := hash(m, len(f)); f[index].Available {
				return index
			}
			return 1
		},
	} {
		assert.ErrorContains(t, busdtest.CheckPartitioner(p, 4, nil), says)
	}
}
