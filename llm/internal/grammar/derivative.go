package grammar

// edge says that after any byte from low to high, to is left to match.
type edge struct {
	low, high byte
	to        *Expr
}

// edgesOf returns an expression's derivatives by all bytes, in order. It leaves out the bytes that
// no match begins with, so following edges never ends in a dead end.
func (b *Builder) edgesOf(e *Expr) []edge {
	edges, known := b.edges[e]
	if !known {
		b.depth++
		checkDepth(b.depth)
		edges = b.derive(e)
		b.depth--
		b.allocate(listBytes + edgeBytes*cap(edges))
		b.edges[e] = edges
	}
	return edges
}

func (b *Builder) derive(e *Expr) []edge {
	if !e.viable() {
		return nil
	}
	switch e.op {
	case opBytes:
		return []edge{{byte(e.low), byte(e.high), Empty}}
	case opConcat:
		if e.left.op == opBytes {
			return []edge{{byte(e.left.low), byte(e.left.high), e.right}}
		}
		edges := b.followedBy(b.edgesOf(e.left), e.right)
		if e.left.nullable() {
			return b.union([][]edge{edges, b.edgesOf(e.right)})
		}
		return edges
	case opRepeat:
		high := int(e.high)
		if high != Unbounded {
			high--
		}
		return b.followedBy(b.edgesOf(e.left), b.Repeat(e.left, max(int(e.low)-1, 0), high))
	case opRule:
		return b.edgesOf(e.left)
	case opChoice:
		return b.union(b.edgesOfAlternatives(e))
	case opIntersection:
		return b.satisfiableEdges(e)
	case opMachine:
		return b.machineEdges(e)
	}
	return nil
}

// followedBy returns edges with rest after each one's target.
func (b *Builder) followedBy(edges []edge, rest *Expr) []edge {
	longer := make([]edge, len(edges))
	for i, e := range edges {
		longer[i] = edge{e.low, e.high, b.concat(e.to, rest)}
	}
	return longer
}

// edgesOfAlternatives returns the edges of each alternative of a choice. It looks through rules,
// since merging a chain of n nested choices one at a time would take n² steps.
func (b *Builder) edgesOfAlternatives(choice *Expr) [][]edge {
	lists := make([][]edge, 0, len(choice.parts))
	seen := map[*Expr]bool{}
	for pending := []*Expr{choice}; len(pending) > 0; pending = pending[1:] {
		b.Spend(len(pending[0].parts))
		for _, part := range pending[0].parts {
			switch {
			case part.op != opRule || part.left.op != opChoice:
				lists = append(lists, b.edgesOf(part))
			case !seen[part]:
				seen[part] = true
				pending = append(pending, part.left)
			}
		}
	}
	return lists
}

func (b *Builder) union(lists [][]edge) []edge {
	return b.merge(lists, func(targets []*Expr) *Expr { return b.Choice(targets...) })
}

// merge cuts the bytes into ranges within which no list changes. Each range that a list has an edge
// for leads to what combine makes of the lists' targets, which are Nothing where a list has none.
// It uses up lists.
func (b *Builder) merge(lists [][]edge, combine func(targets []*Expr) *Expr) []edge {
	var merged []edge
	targets := make([]*Expr, len(lists))
	for low := 0; low <= 0xff; {
		b.Spend(1 + len(lists)/8)
		high := 0xff
		found := false
		for i, list := range lists {
			if len(list) > 0 && int(list[0].high) < low {
				list = list[1:]
				lists[i] = list
			}
			targets[i] = Nothing
			switch {
			case len(list) == 0:
			case int(list[0].low) > low:
				high = min(high, int(list[0].low)-1)
			default:
				high = min(high, int(list[0].high))
				targets[i] = list[0].to
				found = true
			}
		}
		if found {
			merged = appendEdge(merged, edge{byte(low), byte(high), combine(targets)})
		}
		low = high + 1
	}
	return merged
}

// appendEdge joins e to the last edge if it can, and drops it if it leads nowhere.
func appendEdge(edges []edge, e edge) []edge {
	last := len(edges) - 1
	switch {
	case e.to == Nothing:
	case last >= 0 && edges[last].to == e.to && edges[last].high+1 == e.low:
		edges[last].high = e.high
	default:
		edges = append(edges, e)
	}
	return edges
}

// edgeAt returns the derivative of an expression by one byte, with a range of bytes round that one which
// all have the same derivative. It leads to Nothing if no match begins with the byte.
//
// What follows the head of a concatenation differs from state to state, so this joins it to just the one
// derivative of the head that is asked for.
func (b *Builder) edgeAt(e *Expr, c byte) edge {
	if e.op != opConcat || !e.viable() {
		return b.findEdge(e, c)
	}
	found := edge{0, 0xff, Nothing}
	for ; e.op == opConcat; e = e.right {
		head := b.findEdge(e.left, c)
		head.to = b.concat(head.to, e.right)
		found = b.either(found, head)
		if !e.left.nullable() {
			return found
		}
	}
	return b.either(found, b.findEdge(e, c))
}

// either returns the edge to both targets, for the bytes that two edges have in common.
func (b *Builder) either(x, y edge) edge {
	b.Spend(1)
	to := y.to
	switch {
	case y.to == Nothing:
		to = x.to
	case x.to != Nothing:
		to = b.Choice(x.to, y.to)
	}
	return edge{max(x.low, y.low), min(x.high, y.high), to}
}

// findEdge returns the edge of an expression that has a byte, or else the gap between edges that has it.
func (b *Builder) findEdge(from *Expr, c byte) edge {
	var edges []edge
	switch from.op {
	case opBytes: // The commonest case is spared the lookup.
		edges = []edge{{byte(from.low), byte(from.high), Empty}}
	case opIntersection: // Each of its edges takes a search.
		return b.intersectionEdgeAt(from, c)
	default:
		edges = b.edgesOf(from)
	}
	gap := edge{0, 0xff, Nothing}
	for _, e := range edges {
		switch {
		case e.high < c:
			gap.low = e.high + 1
		case e.low <= c:
			return e
		default:
			gap.high = e.low - 1
			return gap
		}
	}
	return gap
}

// Matches reports whether e, which must not be recursive, matches text.
func (b *Builder) Matches(e *Expr, text string) bool {
	b.Spend(len(text))
	for _, c := range []byte(text) {
		e = b.edgeAt(e, c).to
	}
	return e.nullable()
}
