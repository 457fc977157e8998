package kind

import (
	"iter"
	"slices"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// Group is the layers of one kind and shape, which share a block table.
type Group struct {
	// Kind says what is kept, which may be more than the layers see.
	Kind
	Name       string
	Layers     []int
	BlockBytes int  // of all its layers together
	Lossy      bool // its layers see every token, so eviction and sparse prefill apply if they are on
}

// Uncapped is the MaxStateBlocks that leaves state to the budget.
const Uncapped = 1 << 30

// Plan is how a runtime divides its cache.
type Plan struct {
	BlockSize   int
	Groups      []Group // those with keys and values, and so with tables
	States      []Group // those with state, which are numbered after them
	PrefixCache bool
	Movable     bool // every layer has declared how its keys follow a change of position

	Interval       int // tokens between checkpoints
	MaxStateBlocks int // of each state group

	Eviction eviction.Config
	Prefill  eviction.Prefill
}

// Evicts reports whether a group may lose blocks to a policy.
func (p *Plan) Evicts(group int) bool { return p.Eviction.Policy != nil && p.Groups[group].Lossy }

// Evicting yields the groups that may.
func (p *Plan) Evicting() iter.Seq[int] {
	return func(yield func(int) bool) {
		for g := range p.Groups {
			if p.Evicts(g) && !yield(g) {
				return
			}
		}
	}
}

// Reusable returns how many tokens of a prompt may come from the cache. The last
// must yield logits, and those that eviction scores must be computed to be scored.
func (p *Plan) Reusable(n int) int { return max(n-max(p.Eviction.Scoring.Queries, 1), 0) }

// HitEnd returns the longest length up to n at which a hit on a prompt may end. ended reports
// whether an earlier prompt or sequence ended after the prompt's first tokens. An earlier prompt
// that matches in full also allows the length that its own repetition can reuse.
func (p *Plan) HitEnd(prompt *messages.Prompt, n int, ended func(tokens int) bool) int {
	floor, computed := prompt.Granularity.Floor(n), max(p.Eviction.Scoring.Queries, 1)
	for ; n > floor; n-- {
		if ended(n) || n+computed <= len(prompt.Tokens) && ended(n+computed) {
			break
		}
	}
	return n
}

// ComputesEnds reports whether that holds even for a sequence that resumes: eviction
// needs the scores of a prompt's end, and a budget starts with the step that reaches it.
func (p *Plan) ComputesEnds() bool { return p.Eviction.Budgeted() || p.Eviction.Scoring.Queries != 0 }

// All returns every group, by number.
func (p *Plan) All() []Group { return slices.Concat(p.Groups, p.States) }

// StateBytes returns the size of one state of all groups.
func (p *Plan) StateBytes() (bytes int64) {
	for _, group := range p.States {
		bytes += int64(group.BlockBytes)
	}
	return bytes
}

// Blocks returns the number of blocks that n tokens reach into.
func (p *Plan) Blocks(n int) int { return (n + p.BlockSize - 1) / p.BlockSize }

// Needs returns the blocks of a group, by their place in the table, that an
// unedited sequence of n tokens must hold in order to go on.
func (p *Plan) Needs(group, n int) (first, end int) {
	return p.Groups[group].Horizon(n) / p.BlockSize, p.Blocks(n)
}

// Resumable shortens a prefix until every group has the blocks that it needs.
// slots returns how many of a place's are to be had, and lastCheckpoint the longest
// length with state, up to a given one. It also returns the group that first lacked something, or -1.
func (p *Plan) Resumable(n int, slots func(group, place int) int, lastCheckpoint func(n int) int) (length, lacking int) {
	lacking = -1
	shorten := func(to, group int) {
		if to < n && lacking < 0 {
			lacking = group
		}
		n = min(n, to)
	}
	for length = -1; length != n; { // until all agree
		if length = n; len(p.States) > 0 {
			shorten(lastCheckpoint(n), len(p.Groups))
		}
		for g := range p.Groups {
			for place, end := p.Needs(g, n); place < end; place++ {
				if have := slots(g, place); have < p.BlockSize {
					shorten(place*p.BlockSize+have, g)
					break
				}
			}
		}
	}
	return length, lacking
}

// Bytes returns the most that a sequence holds while it grows to n tokens, one at a time.
func (p *Plan) Bytes(n int) int64 { return p.bytes(n, n) }

// LeastBytes is Bytes if eviction takes all that it may.
func (p *Plan) LeastBytes(n int) int64 { return p.bytes(n, p.Eviction.Room(p.BlockSize)) }

// bytes has the groups that evict hold no more than so many tokens.
func (p *Plan) bytes(n, survivors int) (bytes int64) {
	for g, group := range p.Groups {
		blocks := min(p.Blocks(n), p.Blocks(group.Reach(n))+1) // A window straddles blocks.
		if p.Evicts(g) {
			blocks = min(blocks, p.Blocks(survivors))
		}
		bytes += int64(blocks) * int64(group.BlockBytes)
	}
	return bytes + int64(min(n, 1))*2*p.StateBytes() // the state and its spare
}
