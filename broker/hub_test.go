package broker

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnnouncementOutlastsASlowVisit(t *testing.T) {
	h := newHub(1)
	first, emptied := []uint32{0}, visit{fragments: 1}
	h.visit(nil, first, func() visit {
		h.visit(nil, first, func() visit { return emptied })
		require.Empty(t, h.candidates(1, nil))
		h.announce(0)
		return emptied
	})
	require.Equal(t, []uint32{0}, h.candidates(1, nil))
}
