package source

import (
	"slices"

	"github.com/quire/quire/llm/internal/weights"
)

// fusedPart says where a tensor is in files that have fused it with others, one after another.
type fusedPart struct {
	stem  string // of the fused tensor
	rows  []int  // of each of its parts
	index int    // among those
}

// mayFuse declares that a file may have one tensor in place of several, whose numbers of rows are given.
// Parts such as "blk.0.attn_q" declare it for one block.
func (g *ggufFile) mayFuse(stem string, parts []string, rows ...int) {
	for i, part := range parts {
		g.fusedInto[part] = fusedPart{stem, rows, i}
	}
}

// fused reports whether the file has a tensor only as a part of another, and where.
func (g *ggufFile) fused(n ggufName) (fusedPart, bool) {
	part, ok := g.fusedInto[n.block+n.stem]
	if !ok {
		part, ok = g.fusedInto[n.stem]
	}
	return part, ok && !g.checkpoint.Has(n.String()) && g.checkpoint.Has(n.withStem(part.stem).String())
}

// stores reports whether the file has a tensor, alone or fused.
func (g *ggufFile) stores(n ggufName) bool {
	_, fused := g.fused(n)
	return fused || g.checkpoint.Has(n.String())
}

func (g *ggufFile) Has(name string) bool {
	n, _ := g.architecture.storedName(name)
	parts := g.architecture.split[n.stem]
	return g.stores(n) || parts != nil && g.stores(n.withStem(parts[0]))
}

// HasBias goes by the tensors, since no key of a header declares a bias.
func (g *ggufFile) HasBias(layer string, _ bool) bool { return g.Has(layer + ".bias") }

func (g *ggufFile) Skip(names ...string) {
	for _, name := range names {
		n, _ := g.architecture.storedName(name)
		g.used[n.String()] = true
	}
}

func (g *ggufFile) Tensor(name string, shape ...int) (weights.Tensor, error) {
	n, expert := g.architecture.storedName(name)
	if expert == noExpert {
		return g.restore(n, shape)
	}
	stack, err := g.restore(n, withRows(g.expertCount, shape))
	if err != nil {
		return weights.Tensor{}, err
	}
	return stack.Index(expert)
}

func (g *ggufFile) Parts(name string, fusion weights.Fusion, rowShape ...int) ([]weights.Tensor, error) {
	n, _ := g.architecture.storedName(name)
	stems := g.architecture.split[n.stem]
	if len(stems) != len(fusion.Parts) || g.stores(n) {
		return unfuse(g, name, fusion, rowShape)
	}
	parts := make([]weights.Tensor, len(stems))
	for i, stem := range stems {
		part, err := g.restore(n.withStem(stem), withRows(fusion.PartRows(i), rowShape))
		if err != nil {
			return nil, err
		}
		parts[i] = part
	}
	return parts, nil
}

// restore returns a view of a tensor as it was before the conversion, when it had the given shape.
func (g *ggufFile) restore(n ggufName, shape []int) (weights.Tensor, error) {
	transposed := len(shape) == 2 && slices.Contains(g.architecture.transposed, n.stem)
	if transposed {
		shape = []int{shape[1], shape[0]}
	}
	stored := shape
	groups := g.architecture.grouped[n.stem]
	if groups > 0 {
		stored = []int{groups, shape[0] / groups}
	}
	t, err := g.find(n, stored)
	if err != nil {
		return weights.Tensor{}, err
	}
	if groups > 0 {
		t.Shape = shape
	}
	t.Form = g.architecture.forms[n.stem]
	switch {
	case transposed:
		return t.Transpose(), nil
	case slices.Contains(g.architecture.interleaved, n.stem):
		return t.Deinterleave(g.headSize)
	}
	return t, nil
}

// find returns a tensor as the converter left it, whether it is stored alone or fused.
func (g *ggufFile) find(n ggufName, shape []int) (weights.Tensor, error) {
	part, fused := g.fused(n)
	if !fused {
		return g.use(n.String(), shape...)
	}
	fusion := weights.Fused(1, part.rows...)
	whole, err := g.use(n.withStem(part.stem).String(), withRows(fusion.Rows(), shape[1:])...)
	if err != nil {
		return weights.Tensor{}, err
	}
	parts, err := whole.Unfuse(fusion)
	if err != nil {
		return weights.Tensor{}, err
	}
	return parts[part.index], nil
}
