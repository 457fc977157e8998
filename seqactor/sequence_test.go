package seqactor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages/private"
)

func TestThePoolHearsPerBlockNotPerToken(t *testing.T) {
	plan := &kind.Plan{BlockSize: 8, Groups: []kind.Group{{Kind: kind.Full{}}}, PrefixCache: true, Interval: 64}
	s := &sequence{plan: plan, holder: private.NewHolder(), promptLength: 11}
	s.resume(private.Content{Tables: make([]private.Table, 1)}, 0)

	var asked, published []int
	for token := range 24 {
		prepared, err := s.prepare(&private.Prepare{Tokens: 1})
		require.NoError(t, err)
		settle := &private.Settle{Tokens: []int32{int32(token)}}
		if prepared.Needs != nil {
			require.Equal(t, []private.Need{{Blocks: 1}}, prepared.Needs)
			asked = append(asked, token)
			settle.Grants = []private.Grant{{Table: private.Table{IDs: []private.BlockID{private.BlockID(token)}, Memory: [][]byte{nil}}}}
		}
		s.settle(settle)
	}
	for _, message := range s.outbox {
		publish := message.(*private.Publish)
		published = append(published, publish.First*8+len(publish.Tokens))
	}
	require.Equal(t, []int{0, 8, 16}, asked)
	require.Equal(t, []int{8, 11, 16, 24}, published, "full blocks, and the prompt's end")
}
