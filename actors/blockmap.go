package actors

import (
	"context"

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
	// Holders counts its places in tables. With 0 it is free, or only cached.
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

// BlockMap returns who holds which block, and up to so many of each sequence's last tokens.
func (rt *Runtime) BlockMap(ctx context.Context, lastTokens int) (*BlockMap, error) {
	return rt.blockMap(ctx, private.SaltFilter{}, lastTokens)
}

// BlockMapOf is to BlockMap what DumpOf is to Dump.
func (rt *Runtime) BlockMapOf(ctx context.Context, salt string, lastTokens int) (*BlockMap, error) {
	return rt.blockMap(ctx, private.SaltFilter{Only: true, Salt: salt}, lastTokens)
}

func (rt *Runtime) blockMap(ctx context.Context, filter private.SaltFilter, lastTokens int) (*BlockMap, error) {
	if err := rt.alive(ctx); err != nil {
		return nil, err
	}
	sketches, err := askAll[private.Sketched](rt.allSequences(), &private.Sketch{Tokens: lastTokens})
	if err != nil {
		return nil, err
	}
	pool, err := call[private.MappedBlocks](ctx, rt.pool, &private.MapBlocks{Filter: filter})
	if err != nil {
		return nil, err
	}

	m := &BlockMap{BlockSize: rt.plan.BlockSize, Stats: pool.Stats, Blocks: make([]MappedBlock, len(pool.Blocks))}
	for id, use := range pool.Blocks {
		m.Blocks[id] = MappedBlock{Group: use.Group, Holders: use.Holders, Owner: -1}
	}
	for _, sketch := range sketches {
		if sketch != nil && filter.Selects(sketch.Salt) { // It is nil if it has ended.
			m.add(sketch)
		}
	}
	return m, nil
}

func (m *BlockMap) add(s *private.Sketched) {
	blocks := make([]int32, 0, len(s.Blocks))
	for _, id := range s.Blocks {
		block := &m.Blocks[id]
		if block.Holders == 0 { // The sequence has let it go since.
			continue
		}
		if blocks = append(blocks, int32(id)); block.Owner < 0 {
			block.Owner = int32(len(m.Sequences))
		}
	}
	m.Sequences = append(m.Sequences, MappedSequence{
		Number: s.Number, Label: s.Label, Length: s.Length, Lowest: s.Lowest, Highest: s.Highest, Blocks: blocks, Last: s.Last,
	})
}
