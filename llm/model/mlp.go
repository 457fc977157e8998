package model

import "github.com/quire/quire/asm"

// feedForward is the block that takes each token alone.
type feedForward interface {
	// feed adds its output to the residual stream. It may overwrite x.
	feed(p *pass, x *buffer)
}

type mlp struct{ up, down projection }

func (m *mlp) feed(p *pass, x *buffer) { p.addProjection(&m.down, m.inner(p, x)) }

// inner returns what the down projection takes, which must come next.
func (m *mlp) inner(p *pass, x *buffer) *buffer { return p.projectInner(&m.up, &m.down, x) }

// mlpKind describes a gated MLP: down(activation(gate(x)) × up(x)).
type mlpKind struct {
	gate, up, down string // the names of its layers
	activation     activation
	biased         bool
}

var (
	swiGLU = mlpKind{gate: "gate_proj", up: "up_proj", down: "down_proj", activation: asm.Kernels.SiLU}
	geGLU  = mlpKind{gate: "gate_proj", up: "up_proj", down: "down_proj", activation: asm.Kernels.GELU}
)

func (l *loader) mlp(at string, kind mlpKind, hidden, inner int) *mlp {
	gated := l.linear(at+kind.up, inner, hidden, kind.biased)
	return &mlp{
		up:   projectGated(kind.activation, l.linear(at+kind.gate, inner, hidden, kind.biased), gated),
		down: project(l.linear(at+kind.down, hidden, inner, kind.biased)),
	}
}
