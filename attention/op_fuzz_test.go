package attention_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

// smallOp returns a call that uses every input.
func smallOp(typ asm.Type) *attention.Op {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	return &attention.Op{
		Query:      attention.NewTensor(typ, d.normal(40, 0.5), 10, 4),
		Key:        attention.NewTensor(typ, d.normal(20, 0.5), 10, 2),
		Value:      attention.NewTensor(typ, d.normal(10, 0.5), 10, 1),
		KeyCache:   attention.NewTensor(typ, d.normal(32, 0.5), 8, 1, 2, 2),
		ValueCache: attention.NewTensor(typ, d.normal(16, 0.5), 8, 1, 2, 1),

		PastLens:           []int32{3, 1},
		SubsequenceBegins:  []int32{0, 1, 10},
		BlockIndices:       []int32{7, 0, 1, 2, 3, 4, 5, 6, 7},
		BlockIndicesBegins: []int32{0, 3, 9},

		Scale:         0.5,
		SlidingWindow: 7,
		Slopes:        d.normal(2, 0.5),
		Sinks:         d.normal(2, 0.5),
		MaxContextLen: new(99),
		Scores:        true,
		ScoreWindows:  []int32{1, 3},

		Rotation:   attention.Rotation{Blocks: []int32{7, 2}, Deltas: []int32{1, 0}, Table: d.normal(4, 0.5)},
		XAttention: attention.XAttention{Thresholds: []float32{0, 0.6}, BlockSize: 2, Stride: 2},
		Diversity:  attention.Diversity{Start: 2, Sizes: []int32{2, 6}},
	}
}

// setters returns a function for each number of a call, which sets it from a byte.
func setters(op *attention.Op) (all []func(byte)) {
	for _, size := range []*int{
		&op.SlidingWindow, op.MaxContextLen, &op.XAttention.BlockSize, &op.XAttention.Stride, &op.Diversity.Start,
	} {
		all = append(all, func(b byte) { *size = int(b%16) - 1 })
	}
	for _, list := range [][]int32{
		op.PastLens, op.SubsequenceBegins, op.BlockIndices, op.BlockIndicesBegins,
		op.ScoreWindows, op.Rotation.Blocks, op.Rotation.Deltas, op.Diversity.Sizes,
	} {
		for i := range list {
			all = append(all, func(b byte) { list[i] = int32(b%16) - 1 })
		}
	}
	all = append(all, func(b byte) { op.Scale = float32(int8(b)) / 64 })
	for _, list := range [][]float32{op.Slopes, op.Sinks, op.Rotation.Table, op.XAttention.Thresholds} {
		for i := range list {
			all = append(all, func(b byte) { list[i] = float32(int8(b)) / 64 })
		}
	}
	return all
}

// tame brings every float into the range for which the tolerances are meant.
func tame(op *attention.Op) {
	within := func(limit float64, numbers ...float32) []float32 {
		for i, x := range numbers {
			numbers[i] = float32(math.Mod(float64(x), limit))
			if isNaN(numbers[i]) {
				numbers[i] = 0
			}
		}
		return numbers
	}
	for _, t := range []*attention.Tensor{&op.Query, &op.Key, &op.Value, &op.KeyCache, &op.ValueCache} {
		*t = attention.NewTensor(t.Type, within(2, t.Floats()...), t.Shape...)
	}
	op.Scale = within(1, op.Scale)[0]
	op.Slopes = within(0.125, op.Slopes...)
	op.Rotation.Table = within(1, op.Rotation.Table...)
}

// FuzzOp mutates a small call. One that is accepted must run on every tier, and agree with the reference.
// The edits are pairs of a setter's index and a value, and data overwrites the tensors' bytes.
func FuzzOp(f *testing.F) {
	for typ := range uint8(3) {
		f.Add(typ, []byte{}, []byte{})
		f.Add(typ, []byte{0, 4}, []byte{0xff, 0xff, 0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, typ uint8, edits, data []byte) {
		op := smallOp(asm.Type(typ % 3))
		set := setters(op)
		for ; len(edits) >= 2; edits = edits[2:] {
			set[int(edits[0])%len(set)](edits[1])
		}
		for _, tensor := range []attention.Tensor{op.Query, op.Key, op.Value, op.KeyCache, op.ValueCache} {
			data = data[copy(tensor.Data, data):]
		}
		if _, err := op.Shapes(); err != nil {
			t.Skip(err)
		}
		tamed := cloneOp(op)
		tamed.Slopes, tamed.Rotation.Table = slices.Clone(op.Slopes), slices.Clone(op.Rotation.Table)
		tame(tamed)
		inEveryWay(t, func(t *testing.T, run implementation) {
			run.must(t, cloneOp(op))
			after := cloneOp(tamed)
			out := run.must(t, after)
			requireCaches(t, tamed, after)
			requireOutputs(t, after, out)
		})
	})
}
