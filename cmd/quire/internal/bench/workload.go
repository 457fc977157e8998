package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/vmem"
)

// workload is one case: sequences of equal shape, attended in each of several layers.
type workload struct {
	attention.Shape
	sequences, depth, tokens, layers int
	// kind is decode, prefill, shared, or rows: a decode with few or many query heads to a KV head.
	kind string
}

func standardCases(options Options) (cases []workload) {
	const coldBytes = 1 << 30 // far beyond any processor's caches
	add := func(w workload, heads, kvHeads, size int) {
		w.Shape = attention.Shape{Heads: heads, KVHeads: kvHeads, Layout: asm.Layout{
			Type: options.Type, BlockSize: cmp.Or(options.BlockSize, 32), KeyDim: size, ValueDim: size,
		}}
		if w.decodes() {
			w.layers = int(coldBytes/w.bytesRead()) + 1
		}
		cases = append(cases, w)
	}
	for _, w := range []workload{
		{kind: "decode", sequences: 1, depth: 8192, tokens: 1},
		{kind: "decode", sequences: 32, depth: 1024, tokens: 1},
		{kind: "prefill", sequences: 1, depth: 0, tokens: 512, layers: 8},
		{kind: "prefill", sequences: 1, depth: 4096, tokens: 512, layers: 1},
		{kind: "shared", sequences: 16, depth: 2048, tokens: 1},
	} {
		add(w, 32, 8, 128)
		add(w, 9, 3, 64)
	}
	for _, rows := range []int{1, 2, 8} {
		add(workload{kind: "rows", sequences: 1, depth: 8192, tokens: 1}, 8*rows, 8, 128)
	}
	return cases
}

// shared reports whether the sequences have their cached tokens in common, which fill whole blocks.
func (w workload) shared() bool { return w.kind == "shared" }

// streams reports whether the case is held against the bandwidth of memory.
func (w workload) streams() bool { return w.decodes() && !w.shared() }

func (w workload) decodes() bool { return w.tokens == 1 }

func (w workload) name() string {
	shape := fmt.Sprintf("%dx%dx%d", w.Heads, w.KVHeads, w.KeyDim)
	if w.decodes() {
		return fmt.Sprintf("%s/%s/sequences=%d/depth=%d", w.kind, shape, w.sequences, w.depth)
	}
	return fmt.Sprintf("%s/%s/tokens=%d/depth=%d", w.kind, shape, w.tokens, w.depth)
}

// bytesRead returns the size of one layer's distinct keys and values.
func (w workload) bytesRead() float64 {
	common := w.commonBlocks() * w.BlockSize
	return float64((common + w.sequences*(w.depth+w.tokens-common)) * w.BlockBytes() / w.BlockSize)
}

// flops counts one layer's multiplications and additions, for visible pairs only.
func (w workload) flops() float64 {
	pairs := w.sequences * (w.tokens*w.depth + w.tokens*(w.tokens+1)/2)
	return float64(pairs) * float64(2*w.Heads*(w.KeyDim+w.ValueDim))
}

// commonBlocks counts the blocks that every sequence begins with.
func (w workload) commonBlocks() int {
	if w.shared() {
		return w.depth / w.BlockSize
	}
	return 0
}

// blocks counts the distinct blocks of all sequences.
func (w workload) blocks() int {
	each := (w.depth+w.tokens-1)/w.BlockSize + 1
	return w.commonBlocks() + w.sequences*(each-w.commonBlocks())
}

func (w workload) bytes() int { return w.blocks() * vmem.Stride(w.layers*w.BlockBytes()) }

// call builds the workload's attention call. As in the pool, each block holds all layers. Blocks
// are assigned in random order.
func (w workload) call(memory []byte) *attention.Call {
	rng := rand.New(rand.NewPCG(2, 2))
	rows := w.sequences * w.tokens
	c := &attention.Call{
		Shape:     w.Shape,
		Sequences: make([]attention.Sequence, w.sequences),
		Query:     attention.Rows{Data: normal(rng, rows*w.Heads*w.KeyDim)},
		Key:       attention.Rows{Data: normal(rng, rows*w.KVHeads*w.KeyDim)},
		Value:     attention.Rows{Data: normal(rng, rows*w.KVHeads*w.ValueDim)},
		Output:    attention.Rows{Data: normal(rng, rows*w.Heads*w.ValueDim)},
	}
	size := w.layers * w.BlockBytes()
	slots := rng.Perm(w.blocks())
	common, own := slots[:w.commonBlocks()], slots[w.commonBlocks():]
	for i, slot := range append(repeatEach(common, w.sequences), own...) {
		s := &c.Sequences[i%w.sequences]
		s.Blocks = append(s.Blocks, memory[slot*vmem.Stride(size):][:size])
		s.Past = w.depth
		s.New = w.tokens
	}
	return c
}

// cachedCall is call with two blocks in turn for all tokens. Each sequence has them at an offset of its own, so that
// none shares a prefix.
func (w workload) cachedCall(memory []byte) *attention.Call {
	c := w.call(memory)
	c.Mode, c.Key, c.Value = attention.AttendOnly, attention.Rows{}, attention.Rows{}
	for i, s := range c.Sequences {
		for b := range s.Blocks {
			s.Blocks[b] = memory[b%2*w.BlockBytes()+64*i:][:w.BlockBytes()]
		}
	}
	return c
}

func repeatEach(values []int, times int) (repeated []int) {
	for _, v := range values {
		repeated = append(repeated, slices.Repeat([]int{v}, times)...)
	}
	return repeated
}

func normal(rng *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}
