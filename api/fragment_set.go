package api

// A FragmentSet is some fragments of one entity.
type FragmentSet [MaxFragments / 64]uint64

// FragmentSetOf takes numbers below [MaxFragments].
func FragmentSetOf(fragments ...uint32) (s FragmentSet) {
	for _, fragment := range fragments {
		s.Add(fragment)
	}
	return s
}

// Add takes a number below [MaxFragments].
func (s *FragmentSet) Add(fragment uint32) { s[fragment/64] |= 1 << (fragment % 64) }

// Has takes a number below [MaxFragments].
func (s *FragmentSet) Has(fragment uint32) bool { return s[fragment/64]&(1<<(fragment%64)) != 0 }

// Below lists, rising, those that an entity with n fragments has.
func (s *FragmentSet) Below(n uint32) (fragments []uint32) {
	for fragment := range n {
		if s.Has(fragment) {
			fragments = append(fragments, fragment)
		}
	}
	return fragments
}
