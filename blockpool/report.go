package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

func (p *Pool) stats() *messages.Stats {
	s := &messages.Stats{
		Budget: p.memory.budget, Free: p.memory.free(), Sequences: p.sequences,
		PromptTokens: p.promptTokens, ReusedTokens: p.reusedTokens, SparseTokens: p.sparseTokens,
		Groups: slices.Clone(p.groups),
	}
	for g, group := range s.Groups {
		s.Groups[g].Layers = slices.Clone(group.Layers)
		s.Evictable += int64(group.Evictable) * int64(group.BlockBytes)
		s.Held += int64(group.Held) * int64(group.BlockBytes)
	}
	for _, b := range p.writeBack.blocks {
		if !b.inUse() { // Only write-back keeps it.
			s.Evictable += b.bytes()
		}
	}
	return s
}

// statsOf returns the figures as if the selected blocks were the only ones. With a filter the
// counts of past events are zero, as they are not kept by salt.
func (p *Pool) statsOf(filter private.SaltFilter) messages.Stats {
	if !filter.Only {
		return *p.stats()
	}
	s := messages.Stats{Budget: p.memory.budget}
	for _, group := range p.groups {
		s.Groups = append(s.Groups, messages.GroupStats{
			Name: group.Name, Layers: slices.Clone(group.Layers), BlockBytes: group.BlockBytes, Cap: group.Cap,
		})
	}
	for _, b := range p.blocks {
		if !b.inUse() || !filter.Selects(b.salt) {
			continue
		}
		group := &s.Groups[b.group]
		if b.refs == 0 {
			group.Evictable++
			s.Evictable += b.bytes()
		} else {
			group.Held++
			s.Held += b.bytes()
		}
		if b.refs > 1 {
			group.Shared++
		}
	}
	for _, a := range p.accounts {
		if a.isSequence && filter.Selects(a.salt) {
			s.Sequences++
		}
	}
	s.Free = s.Budget - s.Held - s.Evictable
	return s
}

func (p *Pool) listBlocks(filter private.SaltFilter) *private.Blocks {
	list := &private.Blocks{Stats: p.statsOf(filter), Blocks: make([]private.Block, len(p.blocks))}
	for id, b := range p.blocks {
		if !b.inUse() || !filter.Selects(b.salt) {
			list.Blocks[id].Group = -1
			continue
		}
		entry := private.Block{Group: b.group, Holders: b.refs}
		entry.Position = max(b.node.logical(), 0) * p.plan.BlockSize
		for i := range b.node.length() {
			entry.Published = append(entry.Published, b.node.tokens[i].ID)
		}
		list.Blocks[id] = entry
	}
	return list
}

func (p *Pool) mapBlocks(filter private.SaltFilter) *private.MappedBlocks {
	mapped := &private.MappedBlocks{Stats: p.statsOf(filter), Blocks: make([]private.BlockUse, len(p.blocks))}
	for id, b := range p.blocks {
		mapped.Blocks[id].Group = -1
		if b.inUse() && filter.Selects(b.salt) {
			mapped.Blocks[id] = private.BlockUse{Group: int32(b.group), Holders: int32(b.refs)}
		}
	}
	return mapped
}
