package gguf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const (
	minTensorEntrySize = 8 + 4 + 4 + 8 // the name's length, the rank, the type, the offset

	// maxExtent bounds a tensor's values and its offset, so that no sum of sizes overflows.
	maxExtent = 1 << 56
)

// tensors reads the tensors' entries, whose offsets count from the start of the data.
func (r *reader) tensors(count int, ofOllamasGPTOSS bool) ([]Tensor, error) {
	tensors := make([]Tensor, count)
	for i := range tensors {
		t := &tensors[i]
		t.Name = r.text(maxNameSize)
		if r.err != nil {
			return nil, fmt.Errorf("tensor %d of %d: %w", i+1, count, r.err)
		}
		if err := r.tensor(t, ofOllamasGPTOSS); err != nil {
			return nil, fmt.Errorf("tensor %.100q: %w", t.Name, err)
		}
	}
	return tensors, checkDistinct(tensors)
}

func (r *reader) tensor(t *Tensor, ofOllamasGPTOSS bool) (err error) {
	rank := r.unsigned(4)
	if rank > maxDimensions {
		return fmt.Errorf("%d dimensions are past the limit of %d", rank, maxDimensions)
	}
	t.Shape = make([]int, rank)
	bound := uint64(1) // Zeros are left out, so that no product of some dimensions overflows either.
	for i := range slices.Backward(t.Shape) {
		n := r.unsigned(8)
		if n > min(maxExtent, math.MaxInt)/bound {
			return fmt.Errorf("a dimension of %d makes it too large", n)
		}
		bound *= max(n, 1)
		t.Shape[i] = int(n)
	}
	t.Type = Type(r.unsigned(4))
	if t.Type == 4 && ofOllamasGPTOSS {
		t.Type = OllamaMXFP4
	}
	offset := r.unsigned(8)
	if r.err != nil {
		return r.err
	}
	if offset > maxExtent {
		return fmt.Errorf("its offset of %d lies outside the file", offset)
	}
	t.Offset = int64(offset)
	t.Size, err = t.Type.size(t.Shape)
	return err
}

func checkDistinct(tensors []Tensor) error {
	seen := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		if seen[t.Name] {
			return fmt.Errorf("tensor %.100q appears twice", t.Name)
		}
		seen[t.Name] = true
	}
	return nil
}

// locate makes the offsets count from the start of the file, and checks that
// each tensor has bytes of its own there.
func locate(tensors []Tensor, headerSize, alignment, fileSize int64) error {
	end := (headerSize + alignment - 1) / alignment * alignment
	for i := range tensors {
		t := &tensors[i]
		if t.Offset%alignment != 0 {
			return fmt.Errorf("tensor %.100q: its offset of %d is not a multiple of the alignment, %d",
				t.Name, t.Offset, alignment)
		}
		t.Offset += end
	}
	byOffset := slices.SortedFunc(slices.Values(tensors), func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	for i, t := range byOffset {
		if t.Offset < end {
			return fmt.Errorf("tensors %.100q and %.100q overlap", byOffset[i-1].Name, t.Name)
		}
		end = t.Offset + t.Size
	}
	if len(tensors) > 0 && end > fileSize {
		return fmt.Errorf("the file is cut short: it has %d bytes, and its tensors need %d; download it again",
			fileSize, end)
	}
	return nil
}
