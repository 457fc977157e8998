package actors

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

const defaultBlockSize = 32

// Config describes a runtime. Layers and Memory are required.
type Config struct {
	Layers []messages.Layer
	// Memory is the budget for all blocks, in bytes. It is touched on demand.
	Memory int64

	BlockSize     int      // tokens per block, a power of two from 4 to 256; 0 means 32
	Type          asm.Type // of stored keys and values
	Kernels       asm.Tier
	NoPrefixCache bool

	// Workers is the number of attention actors; 0 means GOMAXPROCS.
	Workers int
	// SharedWorkers are used instead of the runtime's own, and outlive it.
	SharedWorkers *Workers

	// System hosts the actors. With nil the runtime has a system of its own.
	System *actor.ActorSystem
	// Logger hears of crashes and from the runtime's own system. With nil nothing is logged.
	Logger *slog.Logger
}

// layer is where a declared layer lives.
type layer struct {
	attention.Shape
	scale  float32
	group  int
	offset int // in the group's blocks
}

// arrange checks the layers and puts those of one kind and shape in one group.
func (c *Config) arrange() ([]layer, *kind.Plan, error) {
	if len(c.Layers) == 0 {
		return nil, nil, errors.New("no layers are declared")
	}
	plan := &kind.Plan{BlockSize: cmp.Or(c.BlockSize, defaultBlockSize), PrefixCache: !c.NoPrefixCache}

	type likeness struct {
		kind.Kind
		asm.Layout
		kvHeads int
	}
	var groups []likeness
	layers := make([]layer, len(c.Layers))
	for i, declared := range c.Layers {
		l, err := c.shape(declared, plan.BlockSize)
		if err != nil {
			return nil, nil, fmt.Errorf("layer %d: %w", i, err)
		}
		like := likeness{kind.Full{BlockSize: plan.BlockSize}, l.Layout, l.KVHeads}
		if l.group = slices.Index(groups, like); l.group < 0 {
			l.group, groups = len(groups), append(groups, like)
			plan.Groups = append(plan.Groups, kind.Group{Kind: like.Kind})
		}
		l.offset = plan.Groups[l.group].BlockBytes
		plan.Groups[l.group].BlockBytes += l.BlockBytes()
		layers[i] = l
	}

	if least := plan.Bytes(1); c.Memory < least {
		return nil, nil, fmt.Errorf("a budget of %d bytes is too small: the first %d tokens need %d", c.Memory, plan.BlockSize, least)
	}
	if c.Memory > math.MaxInt/2 {
		return nil, nil, fmt.Errorf("a budget of %d bytes is beyond the address space", c.Memory)
	}
	return layers, plan, nil
}

func (c *Config) shape(declared messages.Layer, blockSize int) (layer, error) {
	l := layer{scale: declared.Scale, Shape: attention.Shape{
		Heads: declared.Heads, KVHeads: cmp.Or(declared.KVHeads, declared.Heads),
		Layout: asm.Layout{
			Type: c.Type, BlockSize: blockSize,
			KeyDim: declared.KeyDim, ValueDim: cmp.Or(declared.ValueDim, declared.KeyDim),
		},
	}}
	return l, (&attention.Call{Shape: l.Shape, Scale: l.scale}).Check()
}
