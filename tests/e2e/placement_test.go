package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTopologyGrowsGroupsAndRegionsInAnyOrder(t *testing.T) {
	n := newNode(t, "--region", "eu,us")
	before := `queues:
- {name: source, regions: [EU], region-by: region, fragments: 2, forward-to: target}
- {name: target, regions: eu, region-by: region, fragments: 2}
- {name: orders, partition-group: shop}
- {name: payments, partition-group: shop, fragments: 3}`
	n.apply("", before).exits(0)
	n.apply("", `queues:
- {name: refunds, partition-group: shop, fragments: 5}
- {name: source, regions: [us, eu]}
- {name: target, regions: "eu, us"}
- {name: payments, fragments: 5}`).exits(0)
	for name, fragments := range map[string]int{"source": 4, "target": 4, "orders": 5, "refunds": 5} {
		assert.Len(t, n.queue(name).Fragments, fragments, name)
	}
	assert.Contains(t, n.apply("", before).exits(0).stdout.String(), "keeps its regions [eu, us]")

	mistakes := n.apply("--dry-run", `queues:
- {name: a, regions: [asia], region-by: region}
- {name: b, partition-group: shop, fragments: 2}
- {name: c, regions: [eu], forward-to: orders}`).exits(1).stderr.String()
	assert.Regexp(t, `stdin:2: regions: region "asia" has no stores.*\nstdin:3: fragments: .* has 5\nstdin:4: forward-to: .* region "eu"`, mistakes)
}

func TestRestoredStoresKeepTheirRegions(t *testing.T) {
	n := newNode(t, "--stores", "1", "--region", "eu,us")
	n.run("queue create q --regions eu,us --region-by region")
	n.run("send q hello --prop region=us")
	stores, file := n.run("queue show q"), filepath.Join(t.TempDir(), "backup")
	n.run("backup", file)
	n.stop()

	n.data = t.TempDir()
	assert.Contains(t, start(t, command(t, "busd", "restore", file, "--data", n.data)).exits(0).stdout.String(), "--region eu,us")
	refused := start(t, command(t, "busd", "--data", n.data, "--listen", anyPort, "--http", anyPort, "--region", "eu")).exits(1)
	assert.Contains(t, refused.stderr.String(), `belongs to region "us"`)
	n.grpc, n.http = anyPort, anyPort
	n.start()
	assert.Equal(t, stores, n.run("queue show q"))
	assert.Regexp(t, `\n4 +us +serving`, n.run("store list"))
}

func TestOneMembersKeyCannotChangeItsPartitionGroup(t *testing.T) {
	n := newSecureNode(t)
	n.run("queue create mine --fragments 2")
	n.run("queue create theirs --fragments 2 --partition-group shop")
	n.run("queue create member --partition-group shop")
	assert.Contains(t, n.with(n.createKey("k1", "mine", "manage").PrimaryAccessKey).fail(1, "queue update mine --partition-group shop"), "namespace")
	member := n.with(n.createKey("k2", "member", "manage").PrimaryAccessKey)
	assert.Contains(t, member.fail(1, "queue resize member --fragments 4"), "namespace")
	member.run("queue update member --lock 5s")
}
