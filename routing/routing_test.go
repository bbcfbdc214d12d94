package routing

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// A strategy is settings in short.
type strategy struct {
	fragments            uint32
	keyExpr, partitioner string
	sessions, dedup      bool
	ordered              bool
	pins                 []*api.Pin
	hot                  []*api.HotKey
}

func (s strategy) after(old *pb.Routing) (*pb.Routing, error) {
	settings := &api.Settings{
		Fragments: &s.fragments, KeyExpr: &s.keyExpr, Partitioner: &s.partitioner, Sessions: &s.sessions, OrderedByKey: &s.ordered,
		Pins: &api.Pins{Items: s.pins}, HotKeys: &api.HotKeys{Items: s.hot},
	}
	if s.dedup {
		settings.DedupWindow = &durationpb.Duration{Seconds: 60}
	}
	return Plan(old, settings, Width(old))
}

func (s strategy) plan(t *testing.T, old *pb.Routing) *pb.Routing {
	t.Helper()
	next, err := s.after(old)
	require.NoError(t, err)
	return next
}

func (s strategy) table(t *testing.T) *Table { return New(s.plan(t, nil)) }

func route(t *testing.T, table *Table, m *api.Message) Route {
	t.Helper()
	r, err := table.Route(m)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func keyed(key string) *api.Message { return &api.Message{Id: "m", PartitionKey: key} }

func byUser(key string, user, id int) *api.Message {
	return &api.Message{Id: fmt.Sprint(id), PartitionKey: key, Properties: map[string]*api.Value{"user": api.ValueOf(user)}}
}

// The first six are from Apache Kafka's UtilsTest.testMurmur2, and the rest from Akka's Murmur2Spec.
func TestMurmur2AgreesWithKafka(t *testing.T) {
	table := strategy{fragments: 7, partitioner: "Murmur2"}.table(t)
	for key, hash := range map[string]int32{
		"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
		"lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8": -58897971, "abc": 479470107,
		"1": -1993445489, "12": 126087238, "123": -267702483, "1234": -1614185708, "12345": -1188365604,
	} {
		assert.Equal(t, hash, int32(murmur2(key)), key)
		assert.EqualValues(t, hash&math.MaxInt32%7, route(t, table, keyed(key)).Fragment, key)
	}
}

// The hash codes are what OpenJDK's String.hashCode gives. Spring Cloud Stream's
// DefaultPartitionSelector takes their magnitude, and 0 for the least int32.
func TestJavaHashCodeAgreesWithSpring(t *testing.T) {
	table := strategy{fragments: 7, partitioner: api.JavaHashCode}.table(t)
	for key, want := range map[string]struct {
		hash     int32
		fragment uint32
	}{
		"a":                   {97, 6},
		"hello":               {99162322, 0},
		"cust-9":              {-1349090497, 6},
		"1001_ORD20250101001": {-1649283220, 4},
		"customer-12345":      {771863940, 1},
		"Gr\u00f6\u00dfe":     {69209585, 4},
		"\u8ba2\u5355":        {1129459, 2},
		"x\U0001f642y":        {58536956, 2},
		"polygenelubricants":  {-2147483648, 0},
		"f5a5a608":            {0, 0},
	} {
		assert.Equal(t, want.hash, javaHashCode(key), key)
		assert.Equal(t, want.fragment, route(t, table, keyed(key)).Fragment, key)
	}
}

func TestKeyExpressionComesFirstAndFallsBack(t *testing.T) {
	table := strategy{fragments: 4, keyExpr: "100 / user", dedup: true}.table(t)
	assert.Equal(t, "25", route(t, table, byUser("k", 4, 1)).Key)
	assert.Equal(t, "k", route(t, table, keyed("k")).Key)
	assert.Equal(t, "id", route(t, table, &api.Message{Id: "id"}).Key)
	_, err := table.Route(byUser("k", 0, 1))
	assert.ErrorContains(t, err, "the key expression fails: division by zero")
}

func TestSelector(t *testing.T) {
	table := strategy{fragments: 4, partitioner: "number(key) % fragments"}.table(t)
	assert.EqualValues(t, 3, route(t, table, keyed("1003")).Fragment)
	assert.Len(t, route(t, table, keyed("")).Among, 4)
	for key, says := range map[string]string{"-1": "gives -1, and must give a number from 0 to 3", "1.5": "gives 1.5", "tea": "not a number"} {
		_, err := table.Route(keyed(key))
		assert.ErrorContains(t, err, says)
	}
}

func TestKeysWithACommonPrefixAreBalanced(t *testing.T) {
	const keys, fragments = 100_000, 16
	table, shares := strategy{fragments: fragments}.table(t), make([]int, fragments)
	for i := range keys {
		shares[route(t, table, keyed(fmt.Sprintf("1001_ORD20250101%06d", i))).Fragment]++
	}
	assert.InEpsilon(t, keys/fragments, slices.Min(shares), 0.15)
	assert.InEpsilon(t, keys/fragments, slices.Max(shares), 0.15)
}

func TestClosestPinWins(t *testing.T) {
	table := strategy{fragments: 2, pins: []*api.Pin{{Key: "ab", Prefix: true}, {Key: "abc"}, {Key: "a", Prefix: true}, {Key: "a"}}}.table(t)
	for key, want := range map[string]string{"a": `key "a"`, "ax": `prefix "a"`, "ab": `prefix "ab"`, "abc": `key "abc"`, "abcd": `prefix "ab"`} {
		assert.Equal(t, want, PinOf(table.stored, route(t, table, keyed(key)).Fragment).Label())
	}
	assert.Less(t, route(t, table, keyed("A")).Fragment, uint32(2))
	assert.Equal(t, []uint32{0, 1}, route(t, table, keyed("")).Among)
}

func TestPinsReuseFragmentsOfTheStoreThatTheyAskFor(t *testing.T) {
	var stored *pb.Routing
	for _, step := range []struct {
		pin  *api.Pin
		want []uint32
	}{
		{&api.Pin{Key: "a", Fragments: 2}, []uint32{2, 3}},
		{&api.Pin{Key: "a"}, []uint32{2}},
		{&api.Pin{Key: "a", Store: new(uint32(1))}, []uint32{4}},
		{&api.Pin{Key: "b", Fragments: 3}, []uint32{3, 2, 5}},
		{&api.Pin{Key: "c", Store: new(uint32(1))}, []uint32{4}},
	} {
		stored = strategy{fragments: 2, pins: []*api.Pin{step.pin}}.plan(t, stored)
		assert.Equal(t, step.want, stored.Pins[0].Fragments)
	}
}

func TestSpreadKeepsItsKeyAndItsOrder(t *testing.T) {
	table := strategy{fragments: 16, hot: []*api.HotKey{{Key: "by", Fragments: 4, By: "user"}, {Key: "any", Fragments: 4}}}.table(t)
	used := map[string]map[uint32]bool{"by": {}, "any": {}}
	for i := range 100 {
		by, loose := route(t, table, byUser("by", i, 0)), route(t, table, byUser("any", 0, i))
		require.Equal(t, Route{Key: "by", Keyed: true, Spread: true, Strand: fmt.Sprint(i), Fixed: true, Fragment: by.Fragment}, route(t, table, byUser("by", i, 1)))
		require.Equal(t, Route{Key: "any", Keyed: true, Spread: true, Unordered: true, Fixed: true, Fragment: loose.Fragment}, route(t, table, byUser("any", 1, i)))
		used["by"][by.Fragment], used["any"][loose.Fragment] = true, true
	}
	assert.Len(t, used["by"], 4)
	assert.Len(t, used["any"], 4)
}

func TestNamedFragment(t *testing.T) {
	for _, c := range []struct {
		strategy
		key      string
		fragment uint32
		says     string
	}{
		{strategy{fragments: 4}, "", 3, ""},
		{strategy{fragments: 4, partitioner: api.SenderChooses}, "k", 3, ""},
		{strategy{fragments: 4}, "", 4, "there is no fragment 4"},
		{strategy{fragments: 4}, "k", 3, "with a key cannot name its fragment"},
		{strategy{fragments: 4, keyExpr: "sys.MessageId"}, "", 3, "with a key cannot name its fragment"},
		{strategy{fragments: 4, dedup: true}, "", 3, "duplicate detection"},
		{strategy{fragments: 4, pins: []*api.Pin{{Key: "a"}}}, "", 4, "kept for pinned keys"},
	} {
		r, err := c.table(t).Route(&api.Message{Id: "m", PartitionKey: c.key, Fragment: &c.fragment})
		if c.says != "" {
			assert.ErrorContains(t, err, c.says)
			continue
		}
		assert.Nil(t, err)
		assert.Equal(t, Route{Key: c.key, Keyed: c.key != "", Fixed: true, Fragment: c.fragment}, r)
	}
	_, err := strategy{fragments: 4, partitioner: api.SenderChooses}.table(t).Route(keyed("k"))
	assert.ErrorContains(t, err, "must name its fragment")
}

func TestPlanRefuses(t *testing.T) {
	pin, hot := []*api.Pin{{Key: "a"}}, []*api.HotKey{{Key: "a", Fragments: 2}}
	for _, c := range []struct {
		old  *strategy
		next strategy
		says string
	}{
		{&strategy{fragments: 2, partitioner: api.Murmur2}, strategy{fragments: 4, partitioner: api.Murmur2}, "a resize would move nearly every key"},
		{&strategy{fragments: 2, partitioner: "hash(key) % fragments"}, strategy{fragments: 4, partitioner: "hash(key) % fragments"}, "a resize would move nearly every key"},
		{&strategy{fragments: 2}, strategy{fragments: 2, partitioner: api.Murmur2}, "partitioner is fixed"},
		{&strategy{fragments: 2}, strategy{fragments: 2, keyExpr: "a"}, "key expression is fixed"},
		{&strategy{fragments: 2}, strategy{fragments: 1}, "can only be added"},
		{&strategy{fragments: 1}, strategy{fragments: 2, pins: pin}, "resize it first"},
		{nil, strategy{fragments: 1, hot: hot}, "resize it first"},
		{nil, strategy{fragments: 2, partitioner: "murmur3"}, "murmur3 is unknown; write consistent, murmur2"},
		{nil, strategy{fragments: 2, keyExpr: "a +"}, "key expression, column 4"},
		{nil, strategy{fragments: 2, sessions: true, keyExpr: "key + tenant"}, "reads tenant"},
		{nil, strategy{fragments: 2, sessions: true, keyExpr: "sys.PartitionKey"}, "may read only key"},
		{nil, strategy{fragments: 2, sessions: true, hot: hot}, `the hot key "a" is spread`},
		{nil, strategy{fragments: 2, sessions: true, partitioner: api.SenderChooses}, "sessions need"},
		{nil, strategy{fragments: 2, dedup: true, partitioner: api.SenderChooses}, "duplicate detection"},
		{nil, strategy{fragments: 2, dedup: true, hot: []*api.HotKey{{Key: "a", Fragments: 2, By: "user"}}}, "a duplicate with another value of user"},
		{nil, strategy{fragments: 2, ordered: true, hot: hot}, `the hot key "a" is spread without order`},
		{nil, strategy{fragments: 2, ordered: true, partitioner: api.SenderChooses}, "ordering by key needs"},
		{nil, strategy{fragments: 2, keyExpr: "'tenant'"}, "the same for every message"},
		{nil, strategy{fragments: 2, hot: []*api.HotKey{{Key: "a", Fragments: 2, By: "4"}}}, "the same for every message"},
		{nil, strategy{fragments: 2, partitioner: "fragments-1"}, "the same for every key"},
		{nil, strategy{fragments: 2, pins: pin, partitioner: api.SenderChooses}, "no pins or hot keys"},
		{nil, strategy{fragments: 2, pins: slices.Concat(pin, pin)}, "pinned twice"},
		{nil, strategy{fragments: 2, hot: slices.Concat(hot, hot)}, "listed twice"},
		{nil, strategy{fragments: 2, pins: []*api.Pin{{Prefix: true}}}, "1 to 128 characters"},
		{nil, strategy{fragments: 2, pins: []*api.Pin{{Key: "a", Fragments: math.MaxUint32}}}, "limit is 256"},
		{&strategy{fragments: 2, pins: []*api.Pin{{Key: "a", Fragments: 200}}}, strategy{fragments: 100}, "limit is 256"},
		{nil, strategy{fragments: 2, pins: pin, hot: hot}, `the pin of key "a" has 1`},
		{nil, strategy{fragments: 2, hot: []*api.HotKey{{Key: "a", Fragments: 3}}}, "there are 2"},
		{nil, strategy{fragments: 2, hot: []*api.HotKey{{Key: "a"}}}, "2 fragments or more"},
		{nil, strategy{fragments: 2, hot: []*api.HotKey{{Key: "a", Fragments: 2, By: "("}}}, `hot key "a", column 2`},
	} {
		var old *pb.Routing
		if c.old != nil {
			old = c.old.plan(t, nil)
		}
		_, err := c.next.after(old)
		assert.ErrorContains(t, err, c.says)
	}
}

func TestChangeKeysLeavesTheOthers(t *testing.T) {
	settings := &api.Settings{
		Fragments: new(uint32(2)), Pins: &api.Pins{Items: []*api.Pin{{Key: "a"}, {Key: "a", Prefix: true}, {Key: "b"}}},
		HotKeys: &api.HotKeys{Items: []*api.HotKey{{Key: "a"}, {Key: "b"}, {Key: "c"}}},
	}
	require.NoError(t, ChangeKeys(settings, &api.KeyChanges{
		RemovePins: []*api.Pin{{Key: "a"}, {Key: "absent"}}, PutPins: []*api.Pin{{Key: "b", Fragments: 2}},
		RemoveHotKeys: []string{"a"}, PutHotKeys: []*api.HotKey{{Key: "b", By: "user"}},
	}))
	assert.True(t, proto.Equal(settings, &api.Settings{
		Fragments: new(uint32(2)), Pins: &api.Pins{Items: []*api.Pin{{Key: "a", Prefix: true}, {Key: "b", Fragments: 2}}},
		HotKeys: &api.HotKeys{Items: []*api.HotKey{{Key: "c"}, {Key: "b", By: "user"}}},
	}), settings)
}
