package archive

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Callers' strings are stored as bytes, since JSON would alter any that are not UTF-8.

// Layout is all that decides where a number lies in a block.
type Layout struct {
	BlockSize   int         `json:"block_size"`
	Type        string      `json:"type"`
	KeepWindows bool        `json:"keep_windows"`
	ByLayer     bool        `json:"by_layer,omitempty"` // each layer with full attention is a group
	Layers      list[Layer] `json:"layers"`
}

// Layer is a layer's kind and shape.
type Layer struct {
	Kind     string `json:"kind"`
	Heads    int    `json:"heads"`
	KVHeads  int    `json:"kv_heads"`
	KeyDim   int    `json:"key_dim"`
	ValueDim int    `json:"value_dim"`
}

func (l Layout) check(saved Layout) error {
	differs := func(what string, theirs, ours any) error {
		return fmt.Errorf("it was saved with %s %+v, and the runtime has %+v", what, theirs, ours)
	}
	switch {
	case saved.BlockSize != l.BlockSize:
		return differs("block size", saved.BlockSize, l.BlockSize)
	case saved.Type != l.Type:
		return differs("cache type", fmt.Sprintf("%.20q", saved.Type), l.Type)
	case saved.KeepWindows != l.KeepWindows:
		return differs("KeepWindows", saved.KeepWindows, l.KeepWindows)
	case saved.ByLayer != l.ByLayer:
		return differs("an eviction budget", saved.ByLayer, l.ByLayer)
	case len(saved.Layers) != len(l.Layers):
		return differs("a layer count of", len(saved.Layers), len(l.Layers))
	}
	for i, layer := range l.Layers {
		if theirs := saved.Layers[i]; theirs != layer {
			theirs.Kind = fmt.Sprintf("%.200s", theirs.Kind)
			return differs(fmt.Sprintf("layer %d as", i), theirs, layer)
		}
	}
	return nil
}

// Block is one place of a cached prefix. Its blocks follow in the order of their groups.
type Block struct {
	Parent []byte       `json:"parent"` // the digest of the salt and the tokens before
	Tokens []int32      `json:"tokens"`
	Keys   list[[]byte] `json:"keys,omitempty"` // by token, if any has one
	Groups []bool       `json:"groups"`         // that have a block

	// These are optional.
	Root []byte `json:"root,omitempty"` // the digest of the salt alone
	Ends []int  `json:"ends,omitempty"` // counts of the tokens after which a prompt or a sequence ended
}

// DescribeBlock returns the header of lent blocks.
func DescribeBlock(lent *private.Lent) *Block {
	b := &Block{Parent: lent.Parent[:], Root: lent.Root[:], Ends: lent.Ends}
	keyed := slices.ContainsFunc(lent.Symbols, func(s private.Symbol) bool { return s.Keys != "" })
	for _, s := range lent.Symbols {
		if b.Tokens = append(b.Tokens, s.Token); keyed {
			b.Keys = append(b.Keys, []byte(s.Keys))
		}
	}
	for _, memory := range lent.Memory {
		b.Groups = append(b.Groups, memory != nil)
	}
	return b
}

// Symbols checks the header and returns what its blocks are found by.
func (b *Block) Symbols(plan *kind.Plan) (parent [32]byte, symbols []private.Symbol, err error) {
	if b == nil || len(b.Parent) != len(parent) || len(b.Groups) != len(plan.All()) ||
		len(b.Tokens) == 0 || len(b.Tokens) > plan.BlockSize || len(b.Keys) > 0 && len(b.Keys) != len(b.Tokens) {
		return parent, nil, errors.New("its header describes no block of this runtime")
	}
	outside := func(end int) bool { return end < 1 || end > len(b.Tokens) }
	if len(b.Ends) > len(b.Tokens) || slices.ContainsFunc(b.Ends, outside) {
		return parent, nil, errors.New("its header has ends outside its tokens")
	}
	symbols = private.Spell(b.Tokens, 0, nil)
	for i, keys := range b.Keys {
		symbols[i].Keys = string(keys)
	}
	return [32]byte(b.Parent), symbols, nil
}

// Sequence is a sequence without its blocks, which follow by place, then by
// group; and then, if it has tokens, one for each state group.
type Sequence struct {
	Salt     []byte       `json:"salt"`
	Keys     list[Key]    `json:"keys"`
	Label    []byte       `json:"label"`
	Tokens   []int32      `json:"tokens"` // by index, 0 in holes
	Runs     list[[4]int] `json:"runs"`   // index, position, count, turn
	Pristine int          `json:"pristine"`
	Present  list[[]bool] `json:"present"` // by group and place

	Exact   bool        `json:"exact,omitempty"`
	Rotated bool        `json:"rotated,omitempty"` // eviction has closed its gaps
	Gaps    list[[]int] `json:"gaps,omitempty"`    // by group, the places of those still open
}

// Key is an extra key over a range of indices.
type Key struct {
	From int    `json:"from"`
	To   int    `json:"to"`
	Key  []byte `json:"key"`
}

// DescribeSequence returns the header of a snapshot.
func DescribeSequence(snapped *private.Snapped, plan *kind.Plan) *Sequence {
	s := &Sequence{
		Salt: []byte(snapped.Prompt.Salt), Label: []byte(snapped.Prompt.Label),
		Tokens: make([]int32, len(snapped.Tokens)), Pristine: snapped.Pristine,
		Exact: snapped.Prompt.Exact, Rotated: plan.Eviction.Rotate && hasLost(&snapped.Content, plan), Gaps: snapped.Gaps,
	}
	for _, key := range snapped.Prompt.Keys {
		s.Keys = append(s.Keys, Key{key.From, key.To, []byte(key.Key)})
	}
	for _, r := range snapped.Runs {
		copy(s.Tokens[r.Index:], snapped.Tokens[r.Index:][:r.Count])
		s.Runs = append(s.Runs, [4]int{r.Index, r.Position, r.Count, r.Turn})
	}
	for _, table := range snapped.Tables {
		present := make([]bool, len(table.IDs))
		for place, id := range table.IDs {
			present[place] = id != private.NoBlock
		}
		s.Present = append(s.Present, present)
	}
	return s
}

func (s *Sequence) keys() (keys []messages.Key) {
	keys = slices.Grow(keys, len(s.Keys))
	for _, key := range s.Keys {
		keys = append(keys, messages.Key{From: key.From, To: key.To, Key: string(key.Key)})
	}
	return keys
}

func (s *Sequence) checkKeys() error { return private.CheckKeys(s.keys(), len(s.Tokens)) }

// Content checks the header and returns the sequence, with no memory in its tables yet.
func (s *Sequence) Content(plan *kind.Plan) (*private.Snapped, error) {
	if s == nil {
		return nil, errors.New("it holds no sequence")
	}
	if err := s.checkKeys(); err != nil {
		return nil, err
	}
	if len(s.Present) != len(plan.Groups) || slices.ContainsFunc(s.Present, func(p []bool) bool { return len(p) != plan.Blocks(len(s.Tokens)) }) {
		return nil, errors.New("its header is inconsistent: its tables do not fit its tokens")
	}
	c := &private.Snapped{
		Content: private.Content{Tokens: s.Tokens, Pristine: s.Pristine, Tables: make([]private.Table, len(s.Present))},
		Prompt:  messages.Prompt{Salt: string(s.Salt), Keys: s.keys(), Label: string(s.Label), Exact: s.Exact},
	}
	if len(s.Gaps) > 0 {
		c.Gaps = s.Gaps
	}
	for _, r := range s.Runs {
		c.Runs = append(c.Runs, private.Run{Index: r[0], Position: r[1], Count: r[2], Turn: r[3]})
	}
	for g, present := range s.Present {
		for _, has := range present {
			if has {
				c.Tables[g].Append(0, nil)
			} else {
				c.Tables[g].Append(private.NoBlock, nil)
			}
		}
	}
	if fault := contradiction(&c.Content, plan); fault != "" {
		return nil, fmt.Errorf("its header is inconsistent: %s", fault)
	}
	if err := s.checkEviction(&c.Content, plan); err != nil {
		return nil, err
	}
	return c, nil
}

// contradiction returns what makes content impossible, if anything.
func contradiction(c *private.Content, plan *kind.Plan) string {
	index, position := 0, 0
	for i, r := range c.Runs {
		switch {
		case r.Count < 1 || r.Index < index || r.Count > len(c.Tokens)-r.Index || r.Index/plan.BlockSize > plan.Blocks(index):
			return fmt.Sprintf("run %d has impossible indices", i)
		case r.Position < position || r.Count > math.MaxInt32-r.Position:
			return fmt.Sprintf("run %d has impossible positions", i)
		case r.Turn < -math.MaxInt32 || r.Turn > math.MaxInt32:
			return fmt.Sprintf("run %d was shifted further than positions reach", i)
		case r.Turn != 0 && !plan.Movable:
			return fmt.Sprintf("run %d was shifted, and a layer of the runtime declares no RoPE", i)
		}
		index, position = r.Index+r.Count, r.Position+r.Count-1
	}
	_, next := runs.End(c.Runs)
	switch {
	case index != len(c.Tokens):
		return "its runs end before its tokens"
	case c.Pristine < 0 || c.Pristine > 0 && (index == 0 || c.Pristine > c.Runs[0].Count || c.Runs[0] != private.Run{Count: c.Runs[0].Count}):
		return "edited tokens are marked as pristine"
	case runs.Lacking(plan, c, next) >= 0:
		return "blocks are missing that the next query needs, and the runtime does not evict them"
	}
	return ""
}
