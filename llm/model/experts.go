package model

import (
	"fmt"

	"github.com/quire/quire/asm"
)

// experts is a mixture of MLPs, a few for each token, and optionally one that all share.
type experts struct {
	router      router
	up, down    []projection // by expert
	shared      *mlp
	gatesShared bool // the sigmoid of the router's last logit scales the shared expert's output

	upNeedsFloats, downNeedsFloats bool // in any expert
}

// mixing is the scratch memory of experts.
type mixing struct {
	*experts
	x *buffer
	// grouped has a row for each choice, and an expert's are neighbours, so that its
	// weights are read once. Expert i's are from bounds[i] up to bounds[i+1].
	grouped buffer // [hidden] of inputs that stay floats, and then some columns of the outputs
	bounds  []int
	column  int    // the first output column in grouped
	common  buffer // [hidden], the shared expert's outputs
}

// The operations on a token's row.
type (
	scatter mixing
	gather  mixing
)

func (e *experts) feed(p *pass, x *buffer) {
	p.route(&e.router, x)
	p.mix(e, x)
	p.combine(asm.Kernels.Add, p.x.from(0), x.from(0), x.width)
}

// mix replaces each row of x by the weighted sum of the outputs of the experts that it was routed to.
func (p *pass) mix(e *experts, x *buffer) *buffer {
	if p.err != nil {
		return x // There are no choices to group.
	}
	m := &p.mixing
	m.experts, m.x = e, x
	if e.shared != nil {
		p.project(&m.common, &e.shared.down, e.shared.inner(p, x))
	}
	m.group(p.routing.choices)
	m.scatter(p)
	inner := p.projectEach(&p.inner, e.up, m.bounds, &m.grouped, endingFor(e.downNeedsFloats))
	p.projectEachInSlices(&m.grouped, e.down, m.bounds, inner, func(column int) {
		m.column = column
		p.eachRow((*gather)(m))
	})
	return x
}

// group gives each choice its row, by a counting sort.
func (m *mixing) group(choices []choice) {
	m.bounds = resized(m.bounds, len(m.up)+1)
	clear(m.bounds)
	for _, c := range choices {
		m.bounds[c.index]++
	}
	for expert := range m.up {
		m.bounds[expert+1] += m.bounds[expert]
	}
	for i, c := range choices { // Each bound moves from its group's end to its start.
		m.bounds[c.index]--
		choices[i].row = m.bounds[c.index]
	}
}

// scatter hands the tokens to their experts, as floats or rounded.
func (m *mixing) scatter(p *pass) {
	if m.upNeedsFloats {
		m.grouped.resize(len(p.routing.choices), m.x.width)
		p.eachRow((*scatter)(m))
		return
	}
	p.rounded.codes.Resize(len(p.routing.choices), m.x.width)
	p.eachRow((*scatter)(m))
	p.rounded.offer(&m.grouped, &p.rounded.codes)
}

func (s *scatter) apply(p *pass, row int) {
	for _, c := range p.routing.of(row) {
		if s.upNeedsFloats {
			copy(s.grouped.row(c.row), s.x.row(row))
		} else {
			p.kernels.Quantize(&p.rounded.codes, c.row, s.x.row(row))
		}
	}
}

// apply adds up the outputs of a token's experts, in an order that does not depend on other tokens.
func (g *gather) apply(p *pass, row int) {
	sum := g.x.row(row)[g.column:][:g.grouped.width]
	switch {
	case g.shared == nil:
		clear(sum)
	case g.gatesShared:
		p.kernels.Scale(sum, g.common.row(row)[g.column:], sigmoid(p.routing.scores.row(row)[len(g.up)]))
	default:
		copy(sum, g.common.row(row)[g.column:])
	}
	for _, c := range p.routing.of(row) {
		output := g.grouped.row(c.row)
		p.kernels.Scale(output, output, c.weight)
		p.kernels.Add(sum, output)
	}
}

// experts loads each of a router's experts.
func (l *loader) experts(r router, expert func(i int) *mlp) *experts {
	e := &experts{router: r}
	for i := 0; i < r.count && l.Err() == nil; i++ {
		one := expert(i)
		e.up, e.down = append(e.up, one.up), append(e.down, one.down)
		if l.Err() == nil {
			e.upNeedsFloats = e.upNeedsFloats || one.up.needsFloats()
			e.downNeedsFloats = e.downNeedsFloats || one.down.needsFloats()
		}
	}
	return e
}

// expertsAt loads experts from tensors of their own, or from the stacks in which transformers 5 keeps them all.
func (l *loader) expertsAt(at string, r router, kind mlpKind, hidden, inner int) *experts {
	if l.source.Has(at + "gate_up_proj") {
		return l.stackedExperts(at+"gate_up_proj", at+"down_proj", r, kind.activation, hidden, inner)
	}
	return l.experts(r, func(i int) *mlp { return l.mlp(fmt.Sprintf("%s%d.", at, i), kind, hidden, inner) })
}

// stackedExperts loads experts from two stacks. Each matrix of the first has a gate's rows, then those that it gates.
func (l *loader) stackedExperts(upName, downName string, r router, activate activation, hidden, inner int) *experts {
	return l.experts(r, func(i int) *mlp {
		gateAndUp := l.split(l.stacked(upName, i, r.count, 2*inner, hidden), 1, inner, inner)
		return &mlp{
			up:   projectGated(activate, l.unbiased(gateAndUp[0]), l.unbiased(gateAndUp[1])),
			down: project(l.unbiased(l.stacked(downName, i, r.count, hidden, inner))),
		}
	})
}
