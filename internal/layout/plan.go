// Package layout turns declared layers into groups, sizes and offsets, and answers what each kind of
// cache keeps. It is pure arithmetic, so that sequences, the pool and steps need no case for any kind.
package layout

import (
	"fmt"
	"iter"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// Unbounded is a count of tokens or blocks that no model reaches. It keeps sums of bytes from overflowing.
const Unbounded = 1 << 30

// Group is the layers of one kind and shape, which share a block table.
type Group struct {
	// Kind says what is kept, which may be more than the layers see. A state group has none.
	messages.Kind
	Name       string
	Layers     []int // that store in it
	BlockBytes int   // of all its layers together
	Lossy      bool  // its layers see every token, so eviction and sparse prefill apply if they are on
}

// Drops reports whether a KV group lets old blocks go.
func (g *Group) Drops() bool { return g.MaxVisible(Unbounded) < Unbounded }

// Plan is how a runtime divides its cache. It never changes.
type Plan struct {
	Layers []Layer
	Groups []Group // those with keys and values, and so with tables
	States []Group // those with state, which are numbered after them

	BlockSize   int
	Type        asm.Type
	PrefixCache bool
	KeepWindows bool
	Shiftable   bool // every layer has declared how its keys follow a change of position

	Interval       int // tokens between checkpoints
	MaxStateBlocks int // of each state group; Unbounded leaves it to the budget

	Eviction eviction.Config
	Prefill  eviction.Prefill
}

// All returns every group, by number.
func (p *Plan) All() []Group { return slices.Concat(p.Groups, p.States) }

// Evicts reports whether a KV group may lose blocks to a policy.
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

// CheckPrompt refuses a prompt that the plan cannot keep right.
func (p *Plan) CheckPrompt(prompt *messages.Prompt) error {
	if len(prompt.Grids) > 0 && p.Eviction.Rotate && !prompt.Exact {
		return fmt.Errorf("a prompt with grids must be Exact here: %w", messages.ErrRotated)
	}
	return nil
}

// Blocks returns the number of blocks that n tokens reach into.
func (p *Plan) Blocks(n int) int { return (n + p.BlockSize - 1) / p.BlockSize }

// KVBytes returns the size of one block of every KV group.
func (p *Plan) KVBytes() int64 { return blockBytes(p.Groups) }

// StateBytes returns the size of one block of every state group.
func (p *Plan) StateBytes() int64 { return blockBytes(p.States) }

func blockBytes(groups []Group) (bytes int64) {
	for _, group := range groups {
		bytes += int64(group.BlockBytes)
	}
	return bytes
}

// Bytes returns the most that a sequence holds while it grows to n tokens, one at a time.
func (p *Plan) Bytes(n int) int64 { return p.bytes(n, n) }

// LeastBytes is Bytes if eviction takes all that it may.
func (p *Plan) LeastBytes(n int) int64 { return p.bytes(n, p.Eviction.Room(p.BlockSize)) }

// bytes is Bytes if the groups that evict hold at most kept tokens.
func (p *Plan) bytes(n, kept int) (bytes int64) {
	for g, group := range p.Groups {
		blocks := min(p.Blocks(n), p.Blocks(group.MaxVisible(n))+1) // A window straddles blocks.
		if p.Evicts(g) {
			blocks = min(blocks, p.Blocks(kept))
		}
		bytes += int64(blocks) * int64(group.BlockBytes)
	}
	return bytes + int64(min(n, 1))*2*p.StateBytes() // A step reads one state and writes the next.
}
