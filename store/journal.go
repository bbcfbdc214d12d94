package store

// A Journal lists what a [Tx] changes while it is the Tx's.
type Journal struct {
	// Keys were put or deleted, some more than once.
	Keys  []string
	Freed []BlobID
}

func (j *Journal) wrote(key []byte) {
	if j != nil {
		j.Keys = append(j.Keys, string(key))
	}
}

func (j *Journal) freed(id BlobID) {
	if j != nil {
		j.Freed = append(j.Freed, id)
	}
}

// Raw is a [Record] of any kind, as it is stored.
type Raw []byte

// SizeVT is its length.
func (r *Raw) SizeVT() int { return len(*r) }

// MarshalToSizedBufferVT copies it.
func (r *Raw) MarshalToSizedBufferVT(into []byte) (int, error) { return copy(into, *r), nil }

// UnmarshalVTUnsafe keeps data.
func (r *Raw) UnmarshalVTUnsafe(data []byte) error {
	*r = data
	return nil
}
