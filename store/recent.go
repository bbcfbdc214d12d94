package store

// A generation of recent is dropped when the next has this many bytes.
const recentBytes = 512 << 10

// recent holds copies of the records that a machine expects to read again soon.
// Finding a key in a memtable costs many times as much.
type recent struct {
	young, old map[string][]byte
	bytes      int
	// lengths has a bit for each length of key that was put, which rules out most other kinds of record.
	lengths uint64
}

func (c *recent) get(key []byte) ([]byte, bool) {
	value, ok := c.young[string(key)]
	if !ok {
		value, ok = c.old[string(key)]
	}
	return value, ok
}

func (c *recent) put(key, value []byte) {
	const overhead = 64
	if c.bytes += len(key) + len(value) + overhead; c.young == nil || c.bytes > recentBytes {
		c.young, c.old, c.bytes = make(map[string][]byte, len(c.young)), c.young, 0
	}
	c.young[string(key)] = value
	c.lengths |= lengthBit(key)
}

func lengthBit(key []byte) uint64 { return 1 << (len(key) % 64) }

func (c *recent) forget(key []byte) {
	if c.lengths&lengthBit(key) == 0 {
		return
	}
	delete(c.young, string(key))
	delete(c.old, string(key))
}
