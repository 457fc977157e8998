package model

import (
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/recurrent"
)

// mamba2 is a convolution, the selective scan, and a gated norm on each group of heads.
type mamba2 struct {
	recurrent.SelectiveScan
	// The input is x, B and C; the output's gates; and what becomes each head's step.
	input, output projection
	convolver     convolver
	rate          []float64 // of the decay, by head
	stepBias      []float32
	norm          norm
}

// The operations on a token's row, before and after the scan.
type (
	mambaSteps mamba2
	mambaNorm  mamba2
)

func (m *mamba2) keeps() messages.Layer {
	return messages.Layer{State: []messages.Tensor{m.convolver.Tensor(), m.Tensor()}}
}

func (m *mamba2) mix(p *pass, layer int, x *buffer) {
	p.project(&p.qkv, &m.input, x)
	p.convolve(layer, &m.convolver)
	p.decay.resize(p.rows, m.Heads)
	p.eachRow((*mambaSteps)(m))
	p.attended.resize(p.rows, m.Heads*m.HeadDim)
	p.recur(layer, m)
	p.eachRow((*mambaNorm)(m))
	p.addProjection(&m.output, &p.attended)
}

// apply turns a row's raw steps into steps and decays.
func (m *mambaSteps) apply(p *pass, row int) {
	steps := p.qkv.row(row)[p.qkv.width-m.Heads:]
	for head, raw := range steps {
		step := softplus(float64(raw + m.stepBias[head]))
		steps[head], p.decay.row(row)[head] = float32(step), decayOver(step, m.rate[head])
	}
}

func (m *mamba2) advance(p *pass, state *messages.State, part int) error {
	inner := m.Heads * m.HeadDim
	in := recurrent.ScanInputs{
		X: p.inner.from(0), B: p.inner.from(inner), C: p.inner.from(inner + m.Groups*m.StateDim),
		Step: p.qkv.from(p.qkv.width - m.Heads), Decay: p.decay.from(0),
	}
	return m.Apply(p.kernels, state, 1, part, in, p.attended.from(0))
}

func (m *mambaNorm) apply(p *pass, row int) {
	out := p.attended.row(row)
	gates := p.qkv.row(row)[m.convolver.Channels:][:len(out)]
	p.kernels.SiLU(gates)
	p.kernels.Mul(out, gates)
	size := len(out) / m.Groups
	for first := 0; first < len(out); first += size {
		group := out[first:][:size]
		p.kernels.RMSNorm(group, group, m.norm.gain[first:][:size], m.norm.epsilon)
	}
}

// mamba2 loads the block by the keys of Granite and Bamba.
func (l *loader) mamba2(at string, hidden int, epsilon float64) *mamba2 {
	l.Only("time_step_limit", []any{0.0, map[string]any{"__float__": "Infinity"}})
	inner, count := l.Size("mamba_expand", 0)*hidden, l.Size("mamba_n_heads", 0)
	m := &mamba2{SelectiveScan: recurrent.SelectiveScan{
		Heads: count, HeadDim: inner / count, Groups: l.Size("mamba_n_groups", 0), StateDim: l.Size("mamba_d_state", 0),
	}}
	if inner%count != 0 {
		l.Refuse("mamba_n_heads", "it must divide the block's width of %d", inner)
	}
	l.Only("mamba_d_head", "auto", float64(m.HeadDim))
	m.Skip = l.vector(at+"D", count)
	if err := m.Check(); err != nil {
		l.Refuse("mamba_n_groups", "%v", err)
	}

	channels, bias := inner+2*m.Groups*m.StateDim, l.flag("mamba_proj_bias", false)
	parts := l.fusedLinears(at+"in_proj", hidden, bias, weights.Fused(1, inner, channels, count))
	gates, convolved, steps := parts[0], parts[1], parts[2]
	m.input = project(convolved, gates, steps)
	m.convolver = l.convolver(at+"conv1d", channels, "mamba_d_conv", l.flag("mamba_conv_bias", true))
	m.convolver.SiLU = true
	m.rate, m.stepBias = l.decayRates(at+"A_log", count), l.vector(at+"dt_bias", count)
	m.norm = l.rmsNorm(at+"norm", inner, epsilon)
	m.output = project(l.linear(at+"out_proj", hidden, inner, bias))
	return m
}
