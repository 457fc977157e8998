package seqactor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

func TestThePoolHearsPerBlockNotPerToken(t *testing.T) {
	plan, err := layout.Arrange(layout.Plan{BlockSize: 8, PrefixCache: true}, []messages.Layer{{Heads: 1, KeyDim: 1}})
	require.NoError(t, err)
	nothing := &private.Matched{Tables: make([]private.Table, 1)}
	s := opened(plan, private.NewHolder(), messages.Prompt{Tokens: make([]int32, 11)}, nothing)

	var asked, published []int
	for token := range 24 {
		prepared, err := s.prepare(&private.Prepare{Tokens: 1})
		require.NoError(t, err)
		end := &private.EndStep{Tokens: []int32{int32(token)}}
		if prepared.Needs != nil {
			require.Equal(t, []private.Need{{Blocks: 1}}, prepared.Needs)
			asked = append(asked, token)
			end.Grants = make([]private.Grant, 1)
			end.Grants[0].Append(private.BlockID(token), nil)
		}
		s.endStep(end)
	}
	for _, message := range s.outbox {
		publish := message.(*private.Publish)
		published = append(published, publish.First*8+len(publish.Tokens))
	}
	require.Equal(t, []int{0, 8, 16}, asked)
	require.Equal(t, []int{8, 10, 11, 16, 24}, published, "full blocks, and where the prompt can be resumed and ends")
}
