package grammar

import (
	"cmp"
	"slices"
)

// Intersect matches what all its parts do. None may be recursive. If they have no text in common,
// the result is [Nothing].
func (b *Builder) Intersect(parts ...*Expr) *Expr {
	return b.unlessEmpty(b.intersection(parts, Nothing))
}

// Subtract matches what e does and excluded does not, under the rules of [Builder.Intersect].
func (b *Builder) Subtract(e, excluded *Expr) *Expr {
	return b.unlessEmpty(b.intersection([]*Expr{e}, excluded))
}

// Accepted matches the texts of e that a machine accepts, under the rules of [Builder.Intersect].
func (b *Builder) Accepted(e *Expr, m Machine) *Expr {
	// The id that the first state is about to get also names the machine.
	return b.Intersect(e, b.machineState(&machine{m, b.nextID}, 0))
}

func (b *Builder) unlessEmpty(e *Expr) *Expr {
	if !b.isSatisfiable(e) {
		return Nothing
	}
	return e
}

// intersection returns an expression that may match nothing although it counts as viable.
// Only those that pass isSatisfiable may become part of another.
func (b *Builder) intersection(parts []*Expr, excluded *Expr) *Expr {
	flat := make([]*Expr, 0, 8)
	for _, part := range parts {
		if part.op == opIntersection {
			flat = append(flat, part.parts...)
			excluded = b.Choice(excluded, part.right)
		} else {
			flat = append(flat, part)
		}
	}
	flat = sortedSet(flat)
	shortest := int32(0)
	if excluded.nullable() {
		shortest = 1
	}
	for _, part := range flat {
		shortest = max(shortest, part.shortest)
	}
	switch {
	case shortest == noMatch || excluded.anyText || slices.Contains(flat, excluded):
		return Nothing
	case len(flat) == 1 && excluded == Nothing && flat[0].op != opMachine:
		return flat[0]
	}
	return b.internParts(opIntersection, flat, excluded, func() *Expr {
		finite := slices.ContainsFunc(flat, func(e *Expr) bool { return e.finite })
		return &Expr{op: opIntersection, finite: finite, shortest: shortest, parts: slices.Clone(flat), right: excluded}
	})
}

// intersectionEdges returns the derivatives of an intersection, some of which may match nothing.
func (b *Builder) intersectionEdges(e *Expr) []edge {
	lists := make([][]edge, 0, len(e.parts)+1)
	for _, part := range e.parts {
		lists = append(lists, b.edgesOf(part))
	}
	return b.merge(append(lists, b.edgesOf(e.right)), func(targets []*Expr) *Expr {
		parts, excluded := targets[:len(e.parts)], targets[len(e.parts)]
		if slices.Contains(parts, Nothing) {
			return Nothing
		}
		return b.intersection(parts, excluded)
	})
}

// intersectionEdgeAt is [Builder.edgeAt] for an intersection.
func (b *Builder) intersectionEdgeAt(e *Expr, c byte) edge {
	found := b.findEdge(e.right, c)
	parts := make([]*Expr, 0, 4)
	for _, part := range e.parts {
		next := b.findEdge(part, c)
		if next.to == Nothing {
			return next
		}
		found.low, found.high = max(found.low, next.low), min(found.high, next.high)
		parts = append(parts, next.to)
	}
	found.to = b.unlessEmpty(b.intersection(parts, found.to))
	return found
}

func (b *Builder) satisfiableEdges(e *Expr) []edge {
	return slices.DeleteFunc(b.intersectionEdges(e), func(edge edge) bool { return !b.isSatisfiable(edge.to) })
}

// known returns whether e matches any text, if that needs no search.
func (b *Builder) known(e *Expr) (satisfiable, known bool) {
	if e.op != opIntersection || e.nullable() {
		return e.viable(), true
	}
	satisfiable, known = b.satisfiable[e]
	return satisfiable, known
}

// isSatisfiable searches depth first for a text that e matches, trying first the derivatives that
// look closest to a match.
func (b *Builder) isSatisfiable(e *Expr) bool {
	if satisfiable, known := b.known(e); known {
		return satisfiable
	}
	cameFrom := map[*Expr]*Expr{e: nil}
	for pending := []*Expr{e}; len(pending) > 0; {
		from := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		edges := b.intersectionEdges(from)
		slices.SortStableFunc(edges, func(x, y edge) int { return cmp.Compare(y.to.shortest, x.to.shortest) })
		for _, edge := range edges {
			satisfiable, known := b.known(edge.to)
			if satisfiable {
				for ; from != nil; from = cameFrom[from] {
					b.satisfiable[from] = true
				}
				return true
			}
			if _, seen := cameFrom[edge.to]; !known && !seen {
				cameFrom[edge.to] = from
				pending = append(pending, edge.to)
			}
		}
	}
	for searched := range cameFrom {
		b.satisfiable[searched] = false
	}
	return false
}

func (b *Builder) machineState(m *machine, state int32) *Expr {
	return b.intern(binaryKey{op: opMachine, left: m.id, low: state}, func() *Expr {
		e := &Expr{op: opMachine, machine: m, low: state, shortest: 1}
		if m.Accepts(state) {
			e.shortest = 0
		}
		return e
	})
}

func (b *Builder) machineEdges(e *Expr) (edges []edge) {
	b.Spend(16)
	for c := range 256 {
		if next, ok := e.machine.Next(e.low, byte(c)); ok {
			edges = appendEdge(edges, edge{byte(c), byte(c), b.machineState(e.machine, next)})
		}
	}
	return edges
}
