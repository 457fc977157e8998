package inspect

import (
	"context"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// BlockMap is who holds which block. Unlike a Dump it has no block's tokens, and
// so is light enough to poll.
//
// Each actor is asked in turn, so while steps run the parts may differ in age.
type BlockMap struct {
	BlockSize int
	Stats     messages.Stats
	Blocks    []MappedBlock    // by number, as far as any was ever used
	Sequences []MappedSequence // the oldest first
}

// MappedBlock is the use of a block.
type MappedBlock struct {
	Group int32 // in Stats.Groups, or -1 if it is free
	// Holders counts its entries in block tables. With 0 it is free, or only cached.
	Holders int32
	// Owner is the oldest of Sequences that holds it, or -1. A block that is held
	// and has none is pinned, or new in a step.
	Owner int32
}

// MappedSequence is a sequence in outline.
type MappedSequence struct {
	Number          int // counts the runtime's sequences from 1
	Label           string
	Length          int
	Lowest, Highest int     // positions, or -1 if there is no token
	Blocks          []int32 // those it holds, group after group, each in the order of its tokens
	Last            []int32 // its last tokens
}

// NewBlockMap returns who holds which block under the salts that a filter selects, and each
// sequence's last tokens.
func NewBlockMap(ctx context.Context, rt *core.Runtime, filter private.SaltFilter, lastTokens int) (*BlockMap, error) {
	if err := rt.Check(ctx); err != nil {
		return nil, err
	}
	summaries, err := private.AskAll[private.Summary](rt.Sequences(), &private.Summarize{LastTokens: lastTokens})
	if err != nil {
		return nil, err
	}
	pool, err := private.Ask[private.MappedBlocks](ctx, rt.Pool, &private.MapBlocks{Filter: filter})
	if err != nil {
		return nil, err
	}

	m := &BlockMap{BlockSize: rt.Plan.BlockSize, Stats: pool.Stats, Blocks: make([]MappedBlock, len(pool.Blocks))}
	for id, use := range pool.Blocks {
		m.Blocks[id] = MappedBlock{Group: use.Group, Holders: use.Holders, Owner: -1}
	}
	for _, summary := range summaries {
		if summary != nil && filter.Selects(summary.Salt) { // It is nil if the sequence has ended.
			m.add(summary)
		}
	}
	return m, nil
}

func (m *BlockMap) add(s *private.Summary) {
	blocks := make([]int32, 0, len(s.Blocks))
	for _, id := range s.Blocks {
		block := &m.Blocks[id]
		if block.Holders == 0 { // The sequence has let it go since.
			continue
		}
		blocks = append(blocks, int32(id))
		if block.Owner < 0 {
			block.Owner = int32(len(m.Sequences))
		}
	}
	m.Sequences = append(m.Sequences, MappedSequence{
		Number: s.Number, Label: s.Label, Length: s.Length, Lowest: s.Lowest, Highest: s.Highest,
		Blocks: blocks, Last: s.Last,
	})
}
