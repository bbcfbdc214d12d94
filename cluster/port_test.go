package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/cluster/clusterpb"
)

func TestNodeWithAnotherProtocolIsToldBothVersions(t *testing.T) {
	p := &port{cluster: New(Options{Node: &catalogpb.Node{Id: "n1", Name: "n1"}})}
	answer, _ := p.answer(&pb.Opening{Purpose: pb.Purpose_PURPOSE_GREET, Protocol: protocol})
	require.Nil(t, answer.Refusal)
	answer, _ = p.answer(&pb.Opening{Purpose: pb.Purpose_PURPOSE_GREET, Protocol: 99})
	require.ErrorIs(t, answer.Refusal, api.ErrNotAllowed)
	require.Regexp(t, `"n1" speaks protocol \d+, and this busd 99`, answer.Refusal.Message)
}
