package weights

import (
	"fmt"
	"slices"
)

// A view rearranges a tensor without reading it: it only changes where its rows are read from.

// hasRows reports whether the first axis can be taken apart, which a block's values cannot.
func (t Tensor) hasRows() bool {
	return t.stored.size > 0 && !t.transposed && (len(t.Shape) > 1 || len(t.Shape) == 1 && t.format == nil)
}

// canPick reports whether pick may be called.
func (t Tensor) canPick() bool { return t.hasRows() || t.transposed && t.stored.size > 0 }

// pick returns a view with a number of t's rows, where from says which of them each is.
func (t Tensor) pick(rows int, from func(row int) int) Tensor {
	picked := t
	picked.Shape = append([]int{rows}, t.Shape[1:]...)
	if t.transposed {
		picked.storedColumn = through(t.storedColumn, from)
		return picked
	}
	picked.stored.size = t.stored.size / int64(t.Shape[0]) * int64(rows)
	picked.storedRow = through(t.storedRow, from)
	return picked
}

// through applies inner and then outer, which may be nil.
func through(outer, inner func(int) int) func(int) int {
	if outer == nil {
		return inner
	}
	return func(i int) int { return outer(inner(i)) }
}

// rowInFile returns a row's number in the stored tensor.
func (t Tensor) rowInFile(row int) int {
	if t.storedRow == nil {
		return row
	}
	return t.storedRow(row)
}

// Split takes apart tensors that were fused along the first axis. That axis has
// a number of groups, each with sizes[0] rows of the first tensor, then sizes[1]
// of the second, and so on.
func (t Tensor) Split(groups int, sizes ...int) ([]Tensor, error) {
	return t.Unfuse(Fused(groups, sizes...))
}

// Deinterleave puts the even rows of each group of size rows before the odd ones.
func (t Tensor) Deinterleave(size int) (Tensor, error) {
	if !t.canPick() || size < 2 || size%2 != 0 || t.Shape[0]%size != 0 {
		return Tensor{}, fmt.Errorf("tensor %q of shape %v is not groups of %d rows in pairs", t.Name, t.Shape, size)
	}
	return t.pick(t.Shape[0], func(row int) int {
		within := row % size
		return row - within + 2*(within%(size/2)) + within/(size/2)
	}), nil
}

// Index returns one element of the first axis, such as one matrix of a stack.
func (t Tensor) Index(i int) (Tensor, error) {
	if !t.hasRows() || i < 0 || i >= t.Shape[0] {
		return Tensor{}, fmt.Errorf("tensor %q of shape %v has no element %d", t.Name, t.Shape, i)
	}
	t.stored.size /= int64(t.Shape[0])
	skipped := int64(t.rowInFile(i)) * t.stored.size
	t.stored.offset, t.start = t.stored.offset+skipped, t.start+skipped
	t.Shape = t.Shape[1:]
	t.storedRow = nil
	return t, nil
}

// Transpose swaps the axes of a matrix. The view can be rearranged and packed by [Matrices], but not read.
func (t Tensor) Transpose() Tensor {
	t.Shape = []int{t.Shape[1], t.Shape[0]}
	t.transposed = !t.transposed
	return t
}

// Fusion describes a tensor whose rows are those of several parts. The rows come in equal groups, such
// as one for each head, and a group has the same sections as every other. A part is one or more sections:
// it has the rows of its first section from all groups, then those of its second, and so on.
type Fusion struct {
	Groups int
	Parts  [][]int // the rows in a group of each of the part's sections
}

// Fused returns the fusion whose parts have one section each, of the given numbers of rows in a group.
func Fused(groups int, sizes ...int) Fusion {
	return Fusion{Groups: groups, Parts: slices.Collect(slices.Chunk(sizes, 1))}
}

// Rows returns the number of rows in the fused tensor.
func (f Fusion) Rows() (rows int) {
	for part := range f.Parts {
		rows += f.PartRows(part)
	}
	return rows
}

// PartRows returns the number of rows in one part.
func (f Fusion) PartRows(part int) (rows int) {
	for _, size := range f.Parts[part] {
		rows += f.Groups * size
	}
	return rows
}

// Unfuse returns the parts of a fused tensor.
func (t Tensor) Unfuse(f Fusion) ([]Tensor, error) {
	sizes, period := slices.Concat(f.Parts...), 0
	for _, size := range sizes {
		period += size
	}
	if !t.canPick() || f.Groups < 1 || period < 1 || slices.Min(sizes) < 1 || t.Shape[0] != f.Groups*period {
		return nil, fmt.Errorf("tensor %q of shape %v is not %d groups of %v rows", t.Name, t.Shape, f.Groups, sizes)
	}
	parts := make([]Tensor, len(f.Parts))
	next := 0
	for i, sections := range f.Parts {
		start := next // of the part in a group
		parts[i] = t.pick(f.PartRows(i), func(row int) int {
			first, section := start, 0
			for ; row >= f.Groups*sections[section]; section++ {
				row, first = row-f.Groups*sections[section], first+sections[section]
			}
			return row/sections[section]*period + first + row%sections[section]
		})
		next += f.PartRows(i) / f.Groups
	}
	return parts, nil
}
