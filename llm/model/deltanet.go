package model

import (
	"math"

	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/recurrent"
)

// deltaNet is Gated DeltaNet: a convolution, the delta rule, and a gated norm on each head.
type deltaNet struct {
	recurrent.DeltaRule
	// The input is queries, keys and values; the output's gates; and what becomes
	// each value head's beta and decay.
	input, output projection
	convolver     convolver
	rate          []float64 // of the decay, by value head
	stepBias      []float32
	norm          norm
}

func (d *deltaNet) keeps() messages.Layer {
	return messages.Layer{State: []messages.Tensor{d.convolver.Tensor(), d.Tensor()}}
}

func (d *deltaNet) mix(p *pass, layer int, x *buffer) {
	p.project(&p.qkv, &d.input, x)
	p.convolve(layer, &d.convolver)
	p.eachRow(d)
	p.attended.resize(p.rows, d.ValueHeads*d.ValueDim)
	p.recur(layer, d)
	p.addProjection(&d.output, &p.attended)
}

// columns returns where the input's last three parts begin.
func (d *deltaNet) columns() (gates, beta, decay int) {
	beta = d.convolver.Channels + d.ValueHeads*d.ValueDim
	return d.convolver.Channels, beta, beta + d.ValueHeads
}

// apply turns a row's raw gates, beta and decay into factors.
func (d *deltaNet) apply(p *pass, row int) {
	x := p.qkv.row(row)
	gates, beta, decay := d.columns()
	p.kernels.SiLU(x[gates:beta])
	for head := range d.ValueHeads {
		x[beta+head] = sigmoid(x[beta+head])
		step := softplus(float64(x[decay+head] + d.stepBias[head]))
		x[decay+head] = decayOver(step, d.rate[head])
	}
}

// advance runs the delta rule for a head, and norms its outputs while they are in the cache.
func (d *deltaNet) advance(p *pass, state *messages.State, head int) error {
	gates, beta, decay := d.columns()
	keys := d.KeyHeads * d.KeyDim
	in := recurrent.DeltaInputs{
		Queries: p.inner.from(0), Keys: p.inner.from(keys), Values: p.inner.from(2 * keys),
		Decay: p.qkv.from(decay), Beta: p.qkv.from(beta),
	}
	if err := d.Apply(p.kernels, state, 1, head, in, p.attended.from(0)); err != nil {
		return err
	}
	for row := state.Row; row < state.Row+state.Tokens; row++ {
		out := p.attended.row(row)[head*d.ValueDim:][:d.ValueDim]
		d.norm.normalize(p.kernels, out, out)
		p.kernels.Mul(out, p.qkv.row(row)[gates+head*d.ValueDim:])
	}
	return nil
}

// decayOver returns what is left of a state after a step. The floor keeps slow subnormals out of its arithmetic.
func decayOver(step, rate float64) float32 { return float32(math.Exp(max(-step*rate, -60))) }

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// deltaInput loads a deltaNet's input, which each architecture stores in its own way.
type deltaInput func(l *loader, at string, hidden int, rule recurrent.DeltaRule) projection

func (l *loader) deltaNet(at string, hidden int, epsilon float64, input deltaInput) *deltaNet {
	d := &deltaNet{DeltaRule: recurrent.DeltaRule{
		KeyHeads: l.Size("linear_num_key_heads", 0), ValueHeads: l.Size("linear_num_value_heads", 0),
		KeyDim: l.Size("linear_key_head_dim", 0), ValueDim: l.Size("linear_value_head_dim", 0),
		Tiled: l.config.TiledValueHeads,
	}}
	if err := d.Check(); err != nil {
		l.Refuse("linear_num_value_heads", "%v", err)
	}
	keys, values := d.KeyHeads*d.KeyDim, d.ValueHeads*d.ValueDim
	d.input = input(l, at, hidden, d.DeltaRule)
	d.convolver = l.convolver(at+"conv1d", 2*keys+values, "linear_conv_kernel_dim", false)
	d.convolver.SiLU = true
	d.rate, d.stepBias = l.decayRates(at+"A_log", d.ValueHeads), l.vector(at+"dt_bias", d.ValueHeads)
	d.norm = l.rmsNorm(at+"norm", d.ValueDim, epsilon)
	d.output = project(l.linear(at+"out_proj", hidden, values, false))
	return d
}

// decayRates loads rates that transformers stores as logarithms.
func (l *loader) decayRates(name string, heads int) []float64 {
	rates := l.vectorAs(weights.NegatedExp, name, heads)
	for i, negated := range rates {
		rates[i] = -negated
	}
	return rates
}
