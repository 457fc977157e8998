package model

import (
	"fmt"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/source"
	"github.com/quire/quire/llm/internal/weights"
)

// loader gives an architecture its settings and weights, by Hugging Face's names. It remembers
// the first fault and loads nothing after it, so architectures need no error handling.
type loader struct {
	*settings.Object // config.json, or the part of it for the text model
	source           source.Source
	config           source.Config
	kernels          asm.Kernels
	matrices         *weights.Matrices
	roundings        roundings
	quantized        bool // some matrix is
	info             Info
	stages           []stage // that the architecture puts after the pooling
}

func newLoader(s source.Source, kernels asm.Kernels, r roundings) *loader {
	config := s.Config()
	return &loader{
		Object: config.Settings, source: s, config: config, kernels: kernels, matrices: &weights.Matrices{},
		roundings: r, info: Info{Architecture: config.Architecture, Header: config.Header},
	}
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
		if l.source.Has(prefix + tensor) {
			return prefix
		}
	}
	return prefixes[0]
}

func (l *loader) tensor(name string, shape ...int) (t weights.Tensor, ok bool) {
	t, err := l.source.Tensor(name, shape...)
	l.Fail(err)
	return t, l.Err() == nil
}

// parts returns the parts of a fused tensor whose rows have the shape rowShape.
func (l *loader) parts(name string, fusion weights.Fusion, rowShape ...int) []weights.Tensor {
	parts, err := l.source.Parts(name, fusion, rowShape...)
	if err != nil {
		l.Fail(err)
		return make([]weights.Tensor, len(fusion.Parts))
	}
	return parts
}

func (l *loader) vector(name string, size int) []float32 {
	t, _ := l.tensor(name, size)
	return l.floats(t)
}

// scalar loads a tensor that has one value.
func (l *loader) scalar(name string) float32 {
	if values := l.vector(name, 1); len(values) == 1 {
		return values[0]
	}
	return 1 // There has been a fault.
}

// vectorAs loads a function of a vector's values, which the file may hold ready.
func (l *loader) vectorAs(form weights.Form, name string, size int) []float64 {
	t, _ := l.tensor(name, size)
	return readFloats(l, t, func(k asm.Kernels) ([]float64, error) { return t.FloatsAs(k, form) })
}

// floats loads all of a tensor as float32.
func (l *loader) floats(t weights.Tensor) []float32 { return readFloats(l, t, t.Floats) }

// maxFloats bounds the values in a tensor that is not a matrix. Such tensors are read before the
// weights' size is known.
const maxFloats = 1 << 24

// readFloats calls read if the tensor may be read. For a stub it gives ones, which pass every check.
func readFloats[F float32 | float64](l *loader, t weights.Tensor, read func(asm.Kernels) ([]F, error)) []F {
	switch {
	case l.Err() != nil:
		return nil
	case t.Len() > maxFloats:
		l.Fail(fmt.Errorf("%s: tensor %q has %d values, past the limit of %d",
			l.config.Path, t.Name, t.Len(), maxFloats))
		return nil
	case t.IsStub():
		return slices.Repeat([]F{1}, t.Len())
	}
	floats, err := read(l.kernels)
	l.Fail(err)
	return floats
}

// matrix loads a tensor of shape [out, in]. Its data arrive once the architecture has returned.
func (l *loader) matrix(name string, out, in int) *asm.Matrix {
	return l.packNamed(l.matrices.ByOutput, l.roundings.layers, name, out, in)
}

// table is matrix for a table of tokens or an output layer.
func (l *loader) table(name string, tokens, width int) *asm.Matrix {
	return l.packNamed(l.matrices.ByOutput, l.roundings.tables, name, tokens, width)
}

// exactMatrix is matrix for a small one that is never quantized as it loads.
func (l *loader) exactMatrix(name string, out, in int) *asm.Matrix {
	return l.packNamed(l.matrices.ByOutput, nil, name, out, in)
}

// packer is a method of weights.Matrices.
type packer func(weights.Tensor) (*asm.Matrix, error)

func (l *loader) packNamed(pack packer, rounding *weights.Rounding, name string, shape ...int) *asm.Matrix {
	t, _ := l.tensor(name, shape...)
	return l.packTensor(pack, t.Rounded(rounding))
}

func (l *loader) packTensor(pack packer, t weights.Tensor) *asm.Matrix {
	if l.Err() != nil {
		return nil
	}
	m, err := pack(t)
	l.Fail(err)
	l.quantized = l.quantized || err == nil && m.Coding != asm.Floats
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
	if err != nil {
		l.Fail(err)
		return make([]weights.Tensor, len(sizes))
	}
	return pieces
}

// rows returns some consecutive rows of a tensor.
func (l *loader) rows(t weights.Tensor, first, count int) weights.Tensor {
	if l.Err() != nil {
		return t
	}
	sizes := slices.DeleteFunc([]int{first, count, t.Shape[0] - first - count}, func(n int) bool { return n == 0 })
	return l.split(t, 1, sizes...)[min(first, 1)]
}

func (l *loader) transposed(t weights.Tensor) weights.Tensor {
	if l.Err() != nil {
		return t
	}
	return t.Transpose()
}
