package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"math"

	"github.com/quire/quire/internal/layout"
)

// Header says what a file holds: a Sequence or a Block. Callers' strings are stored as bytes, since
// JSON would alter any that are not UTF-8.
type Header struct {
	Identity  []byte     `json:"identity"`
	Layout    Layout     `json:"layout"`
	Attention *Attention `json:"attention,omitempty"` // optional
	Sequence  *Sequence  `json:"sequence,omitempty"`
	Block     *Block     `json:"block,omitempty"`
}

// NewHeader returns the header of a runtime's files, without a sequence or a block.
func NewHeader(identity string, plan *layout.Plan) Header {
	h := Header{Identity: []byte(identity), Attention: describeAttention(plan)}
	h.Layout = Layout{
		BlockSize: plan.BlockSize, Type: plan.Type.String(), KeepWindows: plan.KeepWindows,
		ByLayer: plan.Eviction.Budgeted(),
	}
	for _, l := range plan.Layers {
		h.Layout.Layers = append(h.Layout.Layers, Layer{kindName(&l), l.Heads, l.KVHeads, l.KeyDim, l.ValueDim})
	}
	return h
}

// kindName names what a layer sees, and how it stores that if not as its own keys and values.
func kindName(l *layout.Layer) string {
	name := l.Kind
	if l.Latent {
		name += ", latent"
	}
	if l.Shares() {
		name += fmt.Sprintf(", sharing layer %d", l.Owner)
	}
	return name
}

// check refuses a saved header that another model or runtime has written.
func (h *Header) check(saved *Header) error {
	if err := h.Layout.check(saved.Layout); err != nil {
		return err
	}
	if !bytes.Equal(saved.Identity, h.Identity) {
		return fmt.Errorf("it was saved for the model %.80q, not %.80q", saved.Identity, h.Identity)
	}
	return h.Attention.check(saved.Attention)
}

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

// Attention has a short digest of each declared setting that keys and values depend on, over all layers.
type Attention struct {
	RoPE   []byte `json:"rope"`
	Scale  []byte `json:"scale"`
	Slopes []byte `json:"slopes"`
	Sinks  []byte `json:"sinks"`
}

func describeAttention(plan *layout.Plan) *Attention {
	rope, scale, slopes, sinks := sha256.New(), sha256.New(), sha256.New(), sha256.New()
	for _, l := range plan.Layers {
		if l.Recurrent() {
			continue
		}
		// Frequencies are rounded, as math.Pow differs in its last bits from one processor to another.
		var frequencies []float32
		for _, f := range l.RoPE.Frequencies {
			frequencies = append(frequencies, float32(f))
		}
		if l.RoPE.Interleaved && len(frequencies) > 0 {
			frequencies = append(frequencies, float32(math.Inf(1)))
		}
		if l.RoPE.Offset > 0 && len(frequencies) > 0 {
			frequencies = append(frequencies, float32(math.Inf(-1)), float32(l.RoPE.Offset))
		}
		hashList(rope, frequencies)
		scaling := []float32{l.EffectiveScale()}
		if l.SoftCap > 0 {
			scaling = append(scaling, l.SoftCap)
		}
		hashList(scale, scaling)
		hashList(slopes, l.Slopes)
		hashList(sinks, l.Sinks)
	}
	return &Attention{rope.Sum(nil)[:8], scale.Sum(nil)[:8], slopes.Sum(nil)[:8], sinks.Sum(nil)[:8]}
}

func hashList(h hash.Hash, numbers []float32) {
	text := binary.LittleEndian.AppendUint32(nil, uint32(len(numbers)))
	for _, x := range numbers {
		text = binary.LittleEndian.AppendUint32(text, math.Float32bits(x))
	}
	h.Write(text)
}

func (a *Attention) check(saved *Attention) error {
	what := ""
	switch {
	case saved == nil:
		return nil
	case !bytes.Equal(saved.RoPE, a.RoPE):
		what = "another RoPE"
	case !bytes.Equal(saved.Scale, a.Scale):
		what = "another scale of the scores, or soft cap,"
	case !bytes.Equal(saved.Slopes, a.Slopes):
		what = "other ALiBi slopes"
	case !bytes.Equal(saved.Sinks, a.Sinks):
		what = "other sinks"
	default:
		return nil
	}
	return fmt.Errorf("it was saved with %s than the runtime's layers declare", what)
}
