package model

import (
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/asm"
)

// experts is a mixture of MLPs, a few for each token, and one that all share.
type experts struct {
	router      projection   // each expert's score, then the shared one's gate
	up, down    []projection // by expert
	shared      *mlp
	perToken    int
	renormalize bool // a token's weights sum to 1 over those chosen, not over all
}

// routing is the scratch memory of experts.
type routing struct {
	*experts
	x       *buffer
	scores  buffer   // [experts + 1]
	choices []choice // [tokens][perToken], the best first
	// grouped has a row for each choice, and an expert's are neighbours, so that its
	// weights are read once. Expert i's are from bounds[i] up to bounds[i+1].
	grouped buffer // [hidden]
	bounds  []int
}

type choice struct {
	expert, row int // in grouped
	weight      float32
}

// The operations on a token's row.
type (
	choose  routing
	scatter routing
	gather  routing
)

func (e *experts) feed(p *pass, x *buffer) {
	r := &p.routing
	choices := p.rows * e.perToken
	r.experts, r.x, r.choices = e, x, slices.Grow(r.choices[:0], choices)[:choices]
	p.project(&r.scores, &e.router, x)
	p.eachRow((*choose)(r))
	if p.err != nil {
		return // There are no choices to group.
	}
	r.group()
	p.eachRow((*scatter)(r))
	p.projectEach(&r.grouped, e.down, r.bounds, p.projectEach(&p.inner, e.up, r.bounds, &r.grouped))
	p.project(x, &e.shared.down, p.project(&p.inner, &e.shared.up, x))
	p.eachRow((*gather)(r))
}

func (r *routing) of(row int) []choice { return r.choices[row*r.perToken:][:r.perToken] }

// apply picks the experts with the highest scores, and weighs them by a softmax.
func (c *choose) apply(_ *pass, row int) {
	scores := c.scores.row(row)[:len(c.up)]
	chosen := (*routing)(c).of(row)[:0]
	for expert, score := range scores {
		rank := len(chosen)
		for rank > 0 && score > scores[chosen[rank-1].expert] {
			rank--
		}
		if rank < c.perToken {
			chosen = slices.Insert(chosen[:min(len(chosen), c.perToken-1)], rank, choice{expert: expert})
		}
	}

	odds := func(score float32) float64 { return math.Exp(float64(score - scores[chosen[0].expert])) }
	total := 0.0
	if c.renormalize {
		for _, one := range chosen {
			total += odds(scores[one.expert])
		}
	} else {
		for _, score := range scores {
			total += odds(score)
		}
	}
	for i, one := range chosen {
		chosen[i].weight = float32(odds(scores[one.expert]) / total)
	}
}

// group gives each choice its row, by a counting sort.
func (r *routing) group() {
	r.grouped.resize(len(r.choices), r.x.width)
	r.bounds = slices.Grow(r.bounds[:0], len(r.up)+1)[:len(r.up)+1]
	clear(r.bounds)
	for _, c := range r.choices {
		r.bounds[c.expert]++
	}
	for expert := range r.up {
		r.bounds[expert+1] += r.bounds[expert]
	}
	for i, c := range r.choices { // Each bound moves from its group's end to its start.
		r.bounds[c.expert]--
		r.choices[i].row = r.bounds[c.expert]
	}
}

// apply hands the token to its experts.
func (s *scatter) apply(_ *pass, row int) {
	for _, c := range (*routing)(s).of(row) {
		copy(s.grouped.row(c.row), s.x.row(row))
	}
}

// apply adds up their outputs, in an order that does not depend on other tokens.
func (g *gather) apply(p *pass, row int) {
	sum := g.x.row(row) // the shared expert's
	p.kernels.Scale(sum, sum, sigmoid(g.scores.row(row)[len(g.up)]))
	for _, c := range (*routing)(g).of(row) {
		output := g.grouped.row(c.row)
		p.kernels.Scale(output, output, c.weight)
		p.kernels.Add(sum, output)
	}
	p.kernels.Add(p.x.row(row), sum)
}

// experts loads a mixture, by Qwen's names.
func (l *loader) experts(at string, hidden int, renormalize bool) *experts {
	count, inner := l.Size("num_experts", 0), l.Size("moe_intermediate_size", 0)
	e := &experts{perToken: l.Size("num_experts_per_tok", 0), renormalize: renormalize}
	if e.perToken > count {
		l.Refuse("num_experts_per_tok", "there are only %d experts", count)
	}
	e.router = project(l.linear(at+"gate", count, hidden, false), l.linear(at+"shared_expert_gate", 1, hidden, false))
	e.shared = l.swiGLU(at+"shared_expert.", hidden, l.Size("shared_expert_intermediate_size", 0))
	for i := 0; i < count && l.Err() == nil; i++ {
		expert := l.expert(at+"experts.", i, count, hidden, inner)
		e.up, e.down = append(e.up, expert.up), append(e.down, expert.down)
	}
	return e
}

// expert loads expert i from tensors of its own, or from the stacks in which transformers 5 keeps them all.
func (l *loader) expert(at string, i, count, hidden, inner int) *mlp {
	if !l.source.Has(at + "gate_up_proj") {
		return l.swiGLU(fmt.Sprintf("%s%d.", at, i), hidden, inner)
	}
	gateAndUp := l.split(l.stacked(at+"gate_up_proj", i, count, 2*inner, hidden), 1, inner, inner)
	return &mlp{
		up:   projectGated(asm.Kernels.SiLU, l.unbiased(gateAndUp[0]), l.unbiased(gateAndUp[1])),
		down: project(l.unbiased(l.stacked(at+"down_proj", i, count, hidden, inner))),
	}
}
