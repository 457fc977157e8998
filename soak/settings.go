package soak

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// settings describe a world.
type settings struct {
	name          string
	config        actors.Config
	folder        bool      // it has a cache folder
	sharedWorkers bool      // its workers are started and closed apart from it
	disaster      *disaster // ends its round early; nil for none
}

// settingsFor returns a seed's settings. Layer mixes, lossy features and disasters cycle with periods
// of 6, 5 and 7 seeds, so that a few seeds cover each of them and 210 cover their combinations.
func settingsFor(seed uint64, users int) (_ settings, err error) {
	rng := rand.New(rand.NewPCG(seed, 0))
	s := settings{
		name:     fmt.Sprintf("seed %d", seed),
		config:   randomConfig(rng, users),
		folder:   rng.IntN(3) == 0,
		disaster: disasters[seed%7],
	}
	c := &s.config
	mix := seed % 6
	if lossy := seed % 5; lossy == 1 || lossy == 3 {
		mix %= everyKind + 1 // The lossy features need a full layer.
		c.KeepWindows = false
		c.BlockSize = 4 // Short sequences must have blocks to lose.
		presets := eviction.Presets()
		switch choice := int((seed/5*2 + lossy/2) % uint64(len(presets)+2)); choice {
		case len(presets):
			c.SparsePrefill = eviction.Prefill{Method: eviction.TriShape, Tail: 2, Start: 4, Recent: 4}
		case len(presets) + 1:
			c.SparsePrefill = eviction.Prefill{Method: eviction.XAttention, Threshold: 0.6, Block: 4, Stride: 2}
		default:
			c.Eviction, err = smallPolicy(presets[choice], c.BlockSize, rng)
		}
	}
	s.declare(layerMixes(c.Type, rng)[mix], users, rng)
	s.sharedWorkers = rng.IntN(4) == 0
	c.NoPrefixCache = !s.folder && rng.IntN(8) == 0
	return s, err
}

// longLivedSettings have every kind of layer, and nothing that is lossy.
func longLivedSettings(seed uint64, users int) settings {
	rng := rand.New(rand.NewPCG(seed, math.MaxUint64))
	name := fmt.Sprintf("seed %d, on the long-lived runtime", seed)
	s := settings{name: name, config: randomConfig(rng, users), folder: true}
	s.declare(layerMixes(s.config.Type, rng)[everyKind], users, rng)
	return s
}

func randomConfig(rng *rand.Rand, users int) actors.Config {
	tiers := asm.Available()
	return actors.Config{
		BlockSize:          4 << rng.IntN(3),
		Workers:            1 + rng.IntN(6),
		KeepWindows:        rng.IntN(5) == 0,
		Type:               asm.Type(rng.IntN(4)),
		Kernels:            tiers[rng.IntN(len(tiers))],
		CheckpointInterval: 1 + rng.IntN(24),
		MaxStateBlocks:     rng.IntN(2) * (4 + 5*users),
	}
}

// declare sets the layers, and a budget of up to about two dozen tokens for each user.
func (s *settings) declare(layers []messages.Layer, users int, rng *rand.Rand) {
	size := max(s.config.Type.Size(), 2) // With their scales, q8 heads this small take as much as f16.
	s.config.Layers = layers
	storesLittle := func(l messages.Layer) bool { return l.Latent || l.SharesKV != nil }
	storing := len(slices.DeleteFunc(slices.Clone(layers), storesLittle))
	s.config.Memory = int64((2200 + users*(50+rng.IntN(800))) * storing * size)
}

// everyKind is the index of the layer mix that has all kinds. The mixes up to it have a full-attention layer.
const everyKind = 3

func layerMixes(typ asm.Type, rng *rand.Rand) [][]messages.Layer {
	// Rotations by right angles are exact in any type, which keeps the check strict.
	frequencies := []float64{math.Pi / 2, math.Pi}
	if typ == asm.F32 {
		frequencies = []float64{1, 0.03}
	}
	softCap := float32(rng.IntN(2))
	precision := func() messages.Precision { return messages.Precision(rng.IntN(3)) }
	layers := []messages.Layer{
		{Heads: 4, KVHeads: 2, KeyDim: 6, SoftCap: softCap, RoPE: &messages.RoPE{Frequencies: frequencies}},
		{Heads: 2, KeyDim: 6, Scale: 1, Sinks: []float32{1, -2}, Slopes: []float32{0.5, 0.01}, RoPE: &messages.RoPE{}},
		{Heads: 1, KeyDim: 4, ValueDim: 18, RoPE: &messages.RoPE{Frequencies: frequencies, Interleaved: true}},
		{Heads: 1, KeyDim: 4, Window: 1 + rng.IntN(30), RoPE: &messages.RoPE{Frequencies: frequencies[:1]}},
		{Heads: 1, KeyDim: 4, Window: 1 + rng.IntN(40), Chunked: true, RoPE: &messages.RoPE{Frequencies: frequencies}},
		{Heads: 1, KeyDim: 4, Kind: randomKind(rng), RoPE: &messages.RoPE{Frequencies: frequencies}},
		{State: []messages.Tensor{
			{Name: "a", Shape: []int{3, 7}},
			{Name: "b", Shape: []int{5}, Precision: precision()},
		}},
		{State: []messages.Tensor{{Name: "c", Shape: []int{90}, Precision: precision()}}},
	}
	hybrid := []messages.Layer{layers[6], layers[0], layers[7], layers[6]}
	latent := messages.Layer{
		Heads: 2, KVHeads: 1, KeyDim: 7, ValueDim: 3, Latent: true,
		RoPE: &messages.RoPE{Frequencies: frequencies, Offset: 3},
	}
	return [][]messages.Layer{
		sharing(layers[:6], 3), hybrid, sharing(slices.Concat(layers[:3], []messages.Layer{latent}), 3*rng.IntN(2)),
		everyKind: sharing(slices.Concat(layers, []messages.Layer{latent}), 0), layers[3:6], layers[6:],
	}
}

// sharing returns layers with one more, which attends to the keys and values of one of them.
func sharing(layers []messages.Layer, owner int) []messages.Layer {
	reader := layers[owner]
	reader.KVHeads = cmp.Or(reader.KVHeads, reader.Heads)
	reader.Heads, reader.SharesKV = 3*reader.KVHeads, &owner
	return append(slices.Clone(layers), reader)
}

// smallPolicy returns a preset with sizes of a few blocks.
func smallPolicy(name string, blockSize int, rng *rand.Rand) (eviction.Config, error) {
	c, err := eviction.Preset(name, blockSize)
	c.Start, c.Recent = rng.IntN(2)*blockSize, rng.IntN(2)*blockSize
	if c.Budgeted() {
		c.Max = c.Start + c.Recent + (1+rng.IntN(2))*blockSize
		c.Rotate = rng.IntN(2) == 0
	}
	return c, err
}
