package broker

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnnouncementOutlastsASlowVisit(t *testing.T) {
	h := newHub(1)
	empty := func() (more bool) { return false }
	h.visit(0, func() (more bool) {
		h.visit(0, empty)
		require.Empty(t, h.candidates(nil))
		h.announce(0)
		return false
	})
	require.Equal(t, []uint32{0}, h.candidates(nil))
}
