package model

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
)

// loader gives an architecture its settings and weights. It remembers the first
// fault and loads nothing after it, so architectures need no error handling.
type loader struct {
	*settings.Object // config.json, or a GGUF header in its terms
	path             string
	kernels          asm.Kernels
	checkpoint       *weights.Checkpoint
	gguf             *ggufTensors // nil for a folder
	ropeGain         float64      // multiplies the gain of every RoPE; only GGUF has a key for it
	matrices         *weights.Matrices
	used             map[string]bool // by the names in the file
	info             Info
}

// open gives the loader its settings and checkpoint, and returns the architecture.
func (l *loader) open(path string) (func(*loader) network, error) {
	path, isGGUF, err := weights.Locate(path)
	if err != nil {
		return nil, err
	}
	if l.path = path; isGGUF {
		if l.checkpoint, err = weights.Open(path); err != nil {
			return nil, err
		}
		return l.translateGGUF()
	}

	if l.Object, err = settings.Read(filepath.Join(path, "config.json")); err != nil {
		return nil, err
	}
	l.info.Architecture = settings.Get(l.Object, "model_type", "")
	load, known := architectures[l.info.Architecture]
	if !known {
		l.Refuse("model_type", "the architectures implemented are %v", slices.Sorted(maps.Keys(architectures)))
	}
	l.Only("quantization_config")
	l.Only("is_causal", true)
	if l.Err() != nil {
		return nil, l.Err()
	}
	l.checkpoint, err = weights.Open(path)
	return load, err
}

func (l *loader) flag(key string, otherwise bool) bool { return settings.Get(l.Object, key, otherwise) }

// layers yields the layers' numbers, and stops at a fault.
func (l *loader) layers(key string) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for i := range l.Size(key, 0) {
			if l.Err() != nil || !yield(i) {
				return
			}
		}
	}
}

// base returns the prefix that a tensor has in this checkpoint: one of those
// given, the usual one first, or none in a checkpoint of the bare network.
func (l *loader) base(tensor string, prefixes ...string) string {
	for _, prefix := range append([]string{""}, prefixes...) {
		if l.has(prefix + tensor) {
			return prefix
		}
	}
	return prefixes[0]
}

// ignore lets the tensors with these prefixes stay unloaded.
func (l *loader) ignore(prefixes ...string) {
	for _, name := range l.checkpoint.Names() {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			l.used[name] = true
		}
	}
}

func (l *loader) has(name string) bool {
	if l.gguf != nil {
		return l.gguf.has(l.checkpoint, name)
	}
	return l.checkpoint.Has(name)
}

// hasBias reports whether a layer has one: as config.json declares, or in GGUF if it is there.
func (l *loader) hasBias(name string, declared bool) bool {
	if l.gguf != nil {
		return l.has(name + ".bias")
	}
	return declared
}

func (l *loader) tensor(name string, shape ...int) (t weights.Tensor, ok bool) {
	var err error
	if l.gguf != nil {
		t, err = l.gguf.tensor(l.checkpoint, name, shape...)
	} else {
		t, err = l.checkpoint.Tensor(name, shape...)
	}
	l.Fail(err)
	l.used[t.Name] = true
	return t, l.Err() == nil
}

func (l *loader) vector(name string, size int) []float32 {
	t, _ := l.tensor(name, size)
	return l.floats(t)
}

// maxFloats bounds the tensors that are no matrices, which are read before the weights' size is known.
const maxFloats = 1 << 24

// floats loads all of a tensor as float32. For a stub it gives ones, which pass every check.
func (l *loader) floats(t weights.Tensor) []float32 {
	switch {
	case l.Err() != nil:
		return nil
	case t.Len() > maxFloats:
		l.Fail(fmt.Errorf("%s: tensor %q has %d values, past the limit of %d", l.path, t.Name, t.Len(), maxFloats))
		return nil
	case t.IsStub():
		return slices.Repeat([]float32{1}, t.Len())
	}
	vector, err := t.Floats(l.kernels)
	l.Fail(err)
	return vector
}

// matrix loads a tensor of shape [out, in]. Its data arrive once the architecture has returned.
func (l *loader) matrix(name string, out, in int) *asm.Matrix {
	return l.packNamed(l.matrices.ByOutput, name, out, in)
}

// packer is a method of weights.Matrices.
type packer func(weights.Tensor) (*asm.Matrix, error)

func (l *loader) packNamed(pack packer, name string, shape ...int) *asm.Matrix {
	t, _ := l.tensor(name, shape...)
	return l.packTensor(pack, t)
}

func (l *loader) packTensor(pack packer, t weights.Tensor) *asm.Matrix {
	if l.Err() != nil {
		return nil
	}
	m, err := pack(t)
	l.Fail(err)
	return m
}

// stacked returns one matrix of a stack with that shape.
func (l *loader) stacked(name string, index int, shape ...int) weights.Tensor {
	stack, _ := l.tensor(name, shape...)
	t, err := stack.Index(index)
	l.Fail(err)
	return t
}

func (l *loader) split(t weights.Tensor, groups int, sizes ...int) []weights.Tensor {
	pieces, err := t.Split(groups, sizes...)
	if l.Fail(err); err != nil {
		return make([]weights.Tensor, len(sizes))
	}
	return pieces
}

// checkAllUsed refuses weights that the settings have no place for, such as
// more layers or a bias: ignoring them would give wrong answers silently.
func (l *loader) checkAllUsed() {
	derived := []string{".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"} // saved by older versions
	source := "config.json"
	if l.gguf != nil {
		source = "the header of " + l.path
	}
	for _, name := range l.checkpoint.Names() {
		if !l.used[name] && !slices.ContainsFunc(derived, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			l.Fail(fmt.Errorf("the weights have a tensor %q that %s has no place for", name, source))
		}
	}
}
