package model

import (
	"cmp"
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/recurrent"
)

// recurrence is work on one part of one input's state at a time.
type recurrence interface {
	Parts() int
	advance(p *pass, state *messages.State, part int) error
}

// recur takes one tensor of a layer's state through the step's tokens.
func (p *pass) recur(layer int, operation recurrence) {
	if p.err != nil {
		return
	}
	r := &p.recurring
	workers := p.step.Workers()
	r.operation, r.faults = operation, slices.Grow(r.faults[:0], workers)[:workers]
	clear(r.faults)
	err := p.step.Recur(p.offset+layer, operation.Parts(), r.task)
	p.err = cmp.Or(err, cmp.Or(r.faults...))
}

type recurring struct {
	pass      *pass
	operation recurrence
	task      func(worker, part int, state *messages.State)
	faults    []error // by worker
}

func (r *recurring) run(worker, part int, state *messages.State) {
	if err := r.operation.advance(r.pass, state, part); err != nil {
		r.faults[worker] = err
	}
}

// convolver convolves the front of p.qkv into p.inner. It has its layer's first tensor.
type convolver struct{ recurrent.Convolution }

func (p *pass) convolve(layer int, c *convolver) *buffer {
	p.inner.resize(p.rows, c.Channels)
	p.recur(layer, c)
	return &p.inner
}

func (c *convolver) advance(p *pass, state *messages.State, part int) error {
	return c.Apply(p.kernels, state, 0, part, p.qkv.from(0), p.inner.from(0))
}

// convolver loads a depthwise Conv1d, whose width is under a key of config.json.
func (l *loader) convolver(name string, channels int, widthKey string, biased bool) convolver {
	c := recurrent.Convolution{Channels: channels, Width: l.Size(widthKey, 0)}
	t, _ := l.tensor(name+".weight", channels, 1, c.Width)
	byChannel := l.floats(t)
	c.Weights = make([]float32, len(byChannel))
	for i, weight := range byChannel {
		c.Weights[i%c.Width*channels+i/c.Width] = weight
	}
	c.Bias = l.bias(name, channels, biased)
	if err := c.Check(); err != nil {
		l.Refuse(widthKey, "%v", err)
	}
	return convolver{c}
}
