package reclaim

import (
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// lockedSequence is a sequence that waits to hear which blocks it loses.
type lockedSequence struct {
	*private.Candidates
	holder  *private.Holder
	victims [][]int // as in private.Evict
}

func (s *lockedSequence) loss(blockSize int) messages.Loss {
	loss := messages.Loss{Sequence: s.holder.Actor.PID}
	for _, blocks := range s.victims {
		positions, tokens := runs.At(s.Runs, blocks, blockSize)
		loss.Positions = append(loss.Positions, positions)
		loss.Tokens = max(loss.Tokens, tokens)
	}
	return loss
}

// candidates are the blocks of one sequence that an eviction policy may choose from, in some groups
// that hold the same logical blocks.
type candidates struct {
	eviction.Zone
	sequence   *lockedSequence
	groups     []int
	ranks      []int // of each of Blocks, among those that the groups hold
	fullBlocks int   // that the groups hold, without a last one that has room
}

// held returns the logical blocks that the groups hold.
func (c *candidates) held() []int { return c.sequence.Groups[c.groups[0]].Logical }

func (r *round) candidatesOf(s *lockedSequence, groups []int) *candidates {
	config, blockSize := r.rt.Plan.Eviction, r.rt.Plan.BlockSize
	held := s.Groups[groups[0]]
	for _, g := range groups[1:] {
		for i, score := range s.Groups[g].Scores {
			held.Scores[i] += score
		}
	}
	c := &candidates{sequence: s, groups: groups}
	c.Zone = eviction.Zone{Label: s.Label, Layer: eviction.AllLayers, Held: len(held.Logical)}
	c.fullBlocks, _ = slices.BinarySearch(held.Logical, s.Length/blockSize)
	for rank := config.Start / blockSize; rank < min(c.fullBlocks-config.Recent/blockSize, c.Held-1); rank++ {
		if s.Shared != nil && s.Shared[held.Logical[rank]] {
			continue
		}
		positions, _ := runs.At(s.Runs, held.Logical[rank:rank+1], blockSize)
		from, to := rank*blockSize, (rank+1)*blockSize
		c.ranks = append(c.ranks, rank)
		c.Blocks = append(c.Blocks, eviction.Block{
			Position: positions[0].From, Scores: held.Scores[from:to:to], Queries: held.Queries[from:to:to],
		})
	}
	c.Diversity = func(blocks int) [][]float32 { return r.diversity(c, min(max(blocks, 0), len(c.ranks))) }
	return c
}

// lose takes victims out of the candidates, and notes them for their sequence.
func (c *candidates) lose(victims []eviction.Victim) {
	slices.SortFunc(victims, func(a, b eviction.Victim) int { return b.Block - a.Block })
	for _, v := range victims {
		logical := c.held()[c.ranks[v.Block]]
		for _, g := range c.groups {
			at, _ := slices.BinarySearch(c.sequence.victims[g], logical)
			c.sequence.victims[g] = slices.Insert(c.sequence.victims[g], at, logical)
		}
		c.ranks = slices.Delete(c.ranks, v.Block, v.Block+1)
		c.Blocks = slices.Delete(c.Blocks, v.Block, v.Block+1)
		c.Held--
	}
}

// keys returns the candidates' keys in one group, at the positions at which attention sees them.
func (r *round) keys(c *candidates, group int) attention.Sequence {
	blockSize := r.rt.Plan.BlockSize
	keys, logical := attention.Sequence{Past: len(c.ranks) * blockSize}, make([]int, len(c.ranks))
	for i, rank := range c.ranks {
		logical[i] = c.held()[rank]
		keys.Blocks = append(keys.Blocks, c.sequence.Groups[group].Memory[rank])
	}
	var shift func(logical int) int
	if r.rt.Plan.Eviction.Rotate {
		shift = func(logical int) int {
			rank, _ := slices.BinarySearch(c.held(), logical)
			return (rank - logical) * blockSize
		}
	}
	keys.Runs = runs.Gather(c.sequence.Runs, logical, blockSize, shift)
	return keys
}

// diversity measures the first blocks of the candidates, averaged over their layers. An error fails the round.
func (r *round) diversity(c *candidates, blocks int) [][]float32 {
	rt, size, layers := r.rt, len(c.ranks)*r.rt.Plan.BlockSize, 0
	measured := attention.Zone{Size: size, Block: rt.Plan.BlockSize, Out: make([]float32, blocks*size)}
	mean, operator := make([]float32, blocks*size), rt.GetOperator()
	defer rt.PutOperator(operator)
	for _, g := range c.groups {
		keys := r.keys(c, g)
		for _, layer := range rt.Plan.Groups[g].Layers {
			call := rt.Plan.Layers[layer].Call
			call.Sequences = []attention.Sequence{keys}
			measure := func() error { return operator.Diversity(&call, measured, r.executor) }
			if err := rt.WithMemory(measure); err != nil {
				r.executor.Fail(err)
			}
			rt.Kernels.Add(mean, measured.Out)
			layers++
		}
	}
	rt.Kernels.Scale(mean, mean, 1/float32(layers))
	return slices.Collect(slices.Chunk(mean, size))
}
