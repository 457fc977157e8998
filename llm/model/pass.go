package model

import (
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// buffer is scratch memory with a row for each token.
type buffer struct {
	data  []float32
	width int
}

func (b *buffer) resize(rows, width int) {
	b.data, b.width = resized(b.data, rows*width), width
}

// resized returns scratch memory of a length, which is s's own if that is large enough.
func resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// keep moves some rows, which are in rising order, to the front.
func (b *buffer) keep(rows []int) {
	for i, row := range rows {
		copy(b.row(i), b.row(row))
	}
}

func (b *buffer) row(r int) []float32 { return b.data[r*b.width:][:b.width] }

// from returns the rows from a column on.
func (b *buffer) from(column int) messages.Rows {
	return messages.Rows{Data: b.data[column:], Stride: b.width}
}

// pass is one step's way through a model. It remembers the first error and does
// nothing after it, so architectures need no error handling. Once its buffers
// have grown it allocates nothing.
type pass struct {
	kernels asm.Kernels
	step    *actors.Step
	offset  int // the runtime's number for the model's first layer
	tokens  []int32
	want    []int
	texts   []Text // in a model that embeds or reranks
	rows    int
	err     error
	work    Work

	x        buffer // [hidden], the residual stream
	normed   buffer // [hidden]
	qkv      buffer // [query heads + 2 × KV heads][head size] and any gates, or a recurrent layer's inputs
	attended buffer // [query heads][head size], or a recurrent layer's outputs
	inner    buffer // [intermediate]
	logits   buffer // [vocabulary]
	decay    buffer // [heads], of a selective scan
	absorbed buffer // [heads][latent + rotated], the queries of latent attention
	routing  routing
	mixing   mixing
	byHead   byHead
	rounded  rounded

	// The phase that is running, with its arguments. A closure would allocate.
	rowwise     rowwise
	normalize   normalize
	normedSum   normedSum
	combination combination
	rotation    rotation
	recurring   recurring
	product     product
}

func (p *pass) init(kernels asm.Kernels) {
	p.kernels = kernels
	p.rowwise.pass, p.rowwise.task = p, p.rowwise.run
	p.product.pass, p.product.task = p, p.product.run
	p.recurring.pass, p.recurring.task = p, p.recurring.run
}

func (p *pass) parallel(tasks int, do func(worker, task int)) {
	p.rounded.source = nil
	if p.err == nil {
		p.err = p.step.Parallel(tasks, do)
	}
}

// rowOperation is work on one row at a time.
type rowOperation interface{ apply(p *pass, row int) }

// rowsPerTask is the rows in one task. Fewer would not pay for handing them to another worker.
const rowsPerTask = 8

type rowwise struct {
	pass      *pass
	operation rowOperation
	rows      int
	task      func(worker, task int)
}

func (w *rowwise) run(_, task int) {
	for row := task * rowsPerTask; row < min((task+1)*rowsPerTask, w.rows); row++ {
		w.operation.apply(w.pass, row)
	}
}

func (p *pass) eachRow(operation rowOperation) { p.eachOf(p.rows, operation) }

// eachOf is eachRow for a buffer whose rows are not the step's tokens.
func (p *pass) eachOf(rows int, operation rowOperation) {
	p.rowwise.operation, p.rowwise.rows = operation, rows
	p.parallel(ceilDiv(rows, rowsPerTask), p.rowwise.task)
}

// combine applies a kernel, such as Mul, to the first width columns of dst and x.
func (p *pass) combine(kernel func(k asm.Kernels, dst, x []float32), dst, x messages.Rows, width int) {
	p.combination = combination{kernel, dst, x, width}
	p.eachRow(&p.combination)
}

type combination struct {
	kernel func(k asm.Kernels, dst, x []float32)
	dst, x messages.Rows
	width  int
}

func (c *combination) apply(p *pass, row int) {
	c.kernel(p.kernels, c.dst.Data[row*c.dst.Stride:][:c.width], c.x.Data[row*c.x.Stride:])
}

// narrowAfter leaves only the wanted rows in the residual stream after the last layer's attention or
// recurrence. From there on no row depends on another.
func (p *pass) narrowAfter(layer, layers int) {
	if layer == layers-1 {
		p.narrow()
	}
}

func (p *pass) narrow() {
	p.x.keep(p.want)
	p.rows = len(p.want)
}
