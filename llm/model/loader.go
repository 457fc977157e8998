package model

import (
	"bytes"
	"fmt"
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
	matrices         *weights.Matrices
	used             map[string]bool // by the names in the file
	info             Info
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

// floats loads all of a tensor as float32.
func (l *loader) floats(t weights.Tensor) []float32 {
	if l.Err() != nil {
		return nil
	}
	vector, err := t.Floats(l.kernels)
	l.Fail(err)
	return vector
}

// matrix loads a tensor of shape [out, in]. Its data arrive once the architecture has returned.
func (l *loader) matrix(name string, out, in int) *asm.Matrix {
	return l.pack(l.matrices.ByOutput, name, out, in)
}

// packer is a method of weights.Matrices.
type packer func(weights.Tensor) (*asm.Matrix, error)

func (l *loader) pack(pack packer, name string, shape ...int) *asm.Matrix {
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

func (l *loader) linear(name string, out, in int, biased bool) linear {
	layer := linear{weights: l.matrix(name+".weight", out, in)}
	if l.hasBias(name, biased) {
		layer.bias = l.vector(name+".bias", out)
	}
	return layer
}

// fusedLinears loads layers that are stored as one, with their outputs in groups:
// each has sizes[0] outputs of the first layer, then sizes[1] of the second, and so on.
func (l *loader) fusedLinears(name string, in int, biased bool, groups int, sizes ...int) []linear {
	layers, out := make([]linear, len(sizes)), 0
	for _, size := range sizes {
		out += groups * size
	}
	fused, _ := l.tensor(name+".weight", out, in)
	for i, piece := range l.split(fused, groups, sizes...) {
		layers[i] = l.unbiased(piece)
	}
	if l.hasBias(name, biased) {
		fused, _ = l.tensor(name+".bias", out)
		for i, piece := range l.split(fused, groups, sizes...) {
			layers[i].bias = l.floats(piece)
		}
	}
	return layers
}

func (l *loader) unbiased(t weights.Tensor) linear {
	return linear{weights: l.packTensor(l.matrices.ByOutput, t)}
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

func (l *loader) rmsNorm(name string, size int, epsilon float64) norm {
	return norm{gain: l.vector(name+".weight", size), epsilon: float32(epsilon)}
}

// zeroCentredNorm loads an RMS norm whose gains are stored less 1, except in GGUF.
func (l *loader) zeroCentredNorm(name string, size int, epsilon float64) norm {
	n := l.rmsNorm(name, size, epsilon)
	if l.gguf == nil {
		l.kernels.Affine(n.gain, n.gain, 1, 1)
	}
	return n
}

// embeddings loads the table of tokens and the output layer, which are one
// matrix if tied. Like transformers, it unties two tensors that differ.
func (l *loader) embeddings(name string, hidden int, tied bool) (table embedding, head projection) {
	headName := l.base("lm_head.weight", "", "language_model.") + "lm_head.weight"
	l.info.Vocabulary = l.Size("vocab_size", 0)
	table = embedding{tokens: l.matrix(name, l.info.Vocabulary, hidden), scale: 1}
	if tied && (!l.has(headName) || l.equal(name, headName, l.info.Vocabulary, hidden)) {
		return table, project(linear{weights: table.tokens})
	}
	return table, project(linear{weights: l.matrix(headName, l.info.Vocabulary, hidden)})
}

func (l *loader) equal(name, otherName string, rows, columns int) bool {
	t, _ := l.tensor(name, rows, columns)
	other, ok := l.tensor(otherName, rows, columns)
	if !ok || t.Type != other.Type {
		return false
	}
	size := t.Bytes()
	x, y := make([]byte, min(size, 1<<20)), make([]byte, min(size, 1<<20))
	for at := int64(0); at < size && bytes.Equal(x, y); at += int64(len(x)) {
		x, y = x[:min(int64(len(x)), size-at)], y[:min(int64(len(y)), size-at)]
		l.Fail(t.Read(x, at))
		l.Fail(other.Read(y, at))
	}
	return bytes.Equal(x, y)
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
