package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

// layer is where a declared layer lives.
type layer struct {
	attention.Call // without a batch
	rope           *messages.RoPE
	group          int
	tensors        []tensor // of a recurrent layer, which has no Call
}

// arrange checks the layers and puts those of one kind and shape in one group.
func (c *Config) arrange() ([]layer, *kind.Plan, error) {
	if len(c.Layers) == 0 {
		return nil, nil, errors.New("no layers are declared")
	}
	plan := &kind.Plan{
		BlockSize: cmp.Or(c.BlockSize, DefaultBlockSize), PrefixCache: !c.NoPrefixCache, Movable: true,
		Eviction: c.Eviction, Prefill: c.SparsePrefill,
	}

	smallest := attention.Shape{Heads: 1, KVHeads: 1, Layout: asm.Layout{Type: c.Type, BlockSize: plan.BlockSize, KeyDim: 1, ValueDim: 1}}
	if err := smallest.Check(); err != nil { // These faults are no layer's.
		return nil, nil, err
	}

	type likeness struct {
		kind.Kind
		asm.Layout
		kvHeads int
	}
	var groups []likeness
	layers := make([]layer, len(c.Layers))
	for i, declared := range c.Layers {
		if len(declared.State) > 0 {
			continue
		}
		l, err := c.shape(declared, plan.BlockSize)
		if err != nil {
			return nil, nil, fmt.Errorf("layer %d: %w", i, err)
		}
		like := likeness{kind.Of(declared.Window, declared.Chunked), l.Layout, l.KVHeads}
		if c.KeepWindows {
			like.Kind = kind.Full{}
		}
		// Under a budget each layer chooses its own blocks, so it needs a table of its own.
		alone := c.Eviction.Budgeted() && declared.Window == 0
		if l.group = slices.Index(groups, like); l.group < 0 || alone {
			l.group, groups = len(groups), append(groups, like)
			name := fmt.Sprintf("%s, %d×%d+%d", like.Kind, l.KVHeads, l.KeyDim, l.ValueDim)
			if alone {
				name = fmt.Sprintf("layer %d, %s", i, name)
			}
			plan.Groups = append(plan.Groups, kind.Group{Kind: like.Kind, Name: name, Lossy: declared.Window == 0})
		}
		group := &plan.Groups[l.group]
		l.Offset, group.Layers, group.BlockBytes = group.BlockBytes, append(group.Layers, i), group.BlockBytes+l.BlockBytes()
		layers[i], plan.Movable = l, plan.Movable && l.rope != nil
	}

	if err := cmp.Or(c.arrangeState(layers, plan), c.checkLossy(plan)); err != nil {
		return nil, nil, err
	}
	return layers, plan, c.resolve(plan)
}

func (c *Config) shape(declared messages.Layer, blockSize int) (layer, error) {
	l := layer{Call: attention.Call{
		Shape: attention.Shape{
			Heads: declared.Heads, KVHeads: cmp.Or(declared.KVHeads, declared.Heads),
			Layout: asm.Layout{
				Type: c.Type, BlockSize: blockSize,
				KeyDim: declared.KeyDim, ValueDim: cmp.Or(declared.ValueDim, declared.KeyDim),
			},
		},
		Scale: declared.Scale, Window: declared.Window, Chunked: declared.Chunked,
		Slopes: slices.Clone(declared.Slopes), Sinks: slices.Clone(declared.Sinks),
		Sparse: attention.Tiling{Block: c.SparsePrefill.Block, Stride: c.SparsePrefill.Stride},
	}}
	if rope := declared.RoPE; rope != nil {
		l.rope = &messages.RoPE{Frequencies: slices.Clone(rope.Frequencies), Interleaved: rope.Interleaved}
		if 2*len(rope.Frequencies) > l.KeyDim || slices.ContainsFunc(rope.Frequencies, func(f float64) bool { return f-f != 0 }) {
			return l, fmt.Errorf("RoPE has %d frequencies, which must be finite and at most half the key size of %d", len(rope.Frequencies), l.KeyDim)
		}
	}
	return l, l.Check()
}

// copySlots copies n slots of each of the layer's heads between blocks of its group.
func (l *layer) copySlots(dst []byte, to int, src []byte, from, n int) {
	for at := l.Offset; at < l.Offset+l.BlockBytes(); at += l.Bytes() {
		l.CopySlots(dst[at:], to, src[at:], from, n)
	}
}
