package blockpool

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages/private"
)

const blockSize = 4

// model is a naive pool. It has no index, queues or counters, and answers every question by a scan.
// A token is a letter, so a prefix is a string.
type model struct {
	plan    *layout.Plan
	budget  int64
	blocks  []*modelBlock // all that take memory
	holders []*modelHolder
	clock   int
}

type modelBlock struct {
	id       private.BlockID
	memory   []byte
	group    int
	salt     string
	prefix   string // the tokens up to its last published slot; empty if it is not cached
	saving   bool
	unneeded bool // it was returned with that priority
	lastUsed int  // the clock when its last holder let go
}

// modelHolder is a sequence.
type modelHolder struct {
	*private.Holder
	salt, tokens string
	tables       [][]*modelBlock // by group, with nil for a pruned block; a state group has one at most
	published    int             // tokens
	ownsTail     bool            // it may append to its last block without asking
}

func (h *modelHolder) blocks() []*modelBlock {
	return slices.DeleteFunc(slices.Concat(h.tables...), func(b *modelBlock) bool { return b == nil })
}

func (m *model) refs(b *modelBlock) (refs int) {
	for _, h := range m.holders {
		if slices.Contains(h.tables[b.group], b) {
			refs++
		}
	}
	return refs
}

func (m *model) evictable(b *modelBlock) bool { return b.prefix != "" && m.refs(b) == 0 }

// bytes adds up the blocks that are selected.
func (m *model) bytes(selected func(*modelBlock) bool) (bytes int64) {
	for _, b := range m.blocks {
		if selected(b) {
			bytes += int64(len(b.memory))
		}
	}
	return bytes
}

func (m *model) free() int64 { return m.budget - m.bytes(func(*modelBlock) bool { return true }) }

func (m *model) available() int64 {
	return m.budget - m.bytes(func(b *modelBlock) bool { return b.saving || m.refs(b) > 0 })
}

// sweep frees the blocks that nothing keeps: those that are not cached, and cached ones that have a twin.
func (m *model) sweep() {
	for _, b := range m.blocks {
		isTwin := func(other *modelBlock) bool {
			return other != b && other.group == b.group && other.salt == b.salt && other.prefix == b.prefix
		}
		if m.evictable(b) && slices.ContainsFunc(m.blocks, isTwin) {
			b.prefix = ""
		}
	}
	m.blocks = slices.DeleteFunc(m.blocks, func(b *modelBlock) bool {
		return b.prefix == "" && !b.saving && m.refs(b) == 0
	})
}

// released notes that blocks have left a table. Tails age before heads.
func (m *model) released(blocks []*modelBlock, unneeded bool) {
	slices.SortFunc(blocks, func(a, b *modelBlock) int {
		return cmp.Or(m.plan.Blocks(len(b.prefix))-m.plan.Blocks(len(a.prefix)), a.group-b.group)
	})
	for _, b := range blocks {
		m.clock++
		b.lastUsed, b.unneeded = m.clock, unneeded
	}
	m.sweep()
}

// evict drops the selected blocks from the cache for as long as short says so: first the unneeded
// ones, and then the least recently used.
func (m *model) evict(selected func(*modelBlock) bool, short func() bool) {
	byAge := slices.SortedFunc(slices.Values(m.blocks), func(a, b *modelBlock) int { return a.lastUsed - b.lastUsed })
	for _, unneeded := range []bool{true, false} {
		for _, b := range byAge {
			if b.unneeded == unneeded && m.evictable(b) && selected(b) && short() {
				b.prefix = ""
				m.sweep()
			}
		}
	}
}

func (m *model) makeRoom(bytes int64) {
	m.evict(func(*modelBlock) bool { return true }, func() bool { return m.free() < bytes })
}

// longestHit tries every length of a prompt, from the longest that leaves a token to compute.
func (m *model) longestHit(salt, prompt string) int {
	for length := len(prompt) - 1; length > 0; length-- {
		if m.canResume(salt, prompt[:length]) {
			return length
		}
	}
	return 0
}

func (m *model) canResume(salt, prefix string) bool {
	has := func(group int, prefix string) bool {
		return slices.ContainsFunc(m.blocks, func(b *modelBlock) bool { return m.serves(b, group, salt, prefix) })
	}
	for g, group := range m.plan.Groups {
		for start := group.FirstVisible(len(prefix)) / blockSize * blockSize; start < len(prefix); start += blockSize {
			if !has(g, prefix[:min(start+blockSize, len(prefix))]) {
				return false
			}
		}
	}
	return len(m.plan.States) == 0 || has(len(m.plan.Groups), prefix)
}

// serves reports whether a cached block can be a prefix's last in a group. State must match exactly.
func (m *model) serves(b *modelBlock, group int, salt, prefix string) bool {
	if b.group != group || b.salt != salt || m.plan.Blocks(len(b.prefix)) != m.plan.Blocks(len(prefix)) {
		return false
	}
	return b.prefix == prefix || group < len(m.plan.Groups) && strings.HasPrefix(b.prefix, prefix)
}

// othersSee reports whether another holder reads or may write a holder's last block beyond its tokens.
func (m *model) othersSee(h *modelHolder, b *modelBlock) bool {
	return slices.ContainsFunc(m.holders, func(other *modelHolder) bool {
		return other != h && slices.Contains(other.tables[b.group], b) &&
			(other.ownsTail || len(other.tokens) > len(h.tokens))
	})
}
