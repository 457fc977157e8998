package grammar

import "slices"

// A run is a text of characters from one class. These functions tell from an expression's shape
// which runs it may begin with, so that a mask can take a whole slice of the vocabulary.

// longestRun returns a count such that e may begin with every run up to that length, and with no
// longer one. If it cannot tell that there is such a count, exact is false.
func (a *automaton) longestRun(e, character *Expr) (count int, exact bool) {
	if a.beginsWithAnyRun(e, character, 0) {
		return Unbounded, true
	}
	if repeat, _ := a.leadingRepeat(e, character); repeat != nil {
		return int(repeat.high), true
	}
	return 0, false
}

// leadingRepeat splits e into a repetition that alone can take a run, and the rest. It returns nil if e
// does not begin with one.
func (a *automaton) leadingRepeat(e, character *Expr) (repeat, rest *Expr) {
	repeat, rest = e, Empty
	if e.op == opConcat {
		repeat, rest = e.left, e.right
	}
	if repeat.op != opRepeat || !a.covers(repeat.left, character) || overlap(a.edgesOf(rest), a.edgesOf(character)) {
		return nil, nil
	}
	return repeat, rest
}

// refusesControls reports whether e is sure to allow no control character after any run.
func (a *automaton) refusesControls(e, character *Expr) bool {
	controls := []edge{{low: 0, high: lastControl}}
	repeat, rest := a.leadingRepeat(e, character)
	return repeat != nil && !overlap(a.edgesOf(repeat.left), controls) && !overlap(a.edgesOf(rest), controls)
}

// beginsWithAnyRun reports whether e is sure to allow runs of every length. It gives up a few levels down.
func (a *automaton) beginsWithAnyRun(e, character *Expr, depth int) bool {
	const deepest = 6
	if !e.viable() || depth > deepest {
		return false
	}
	a.Spend(1)
	check := func(part *Expr) bool { return a.beginsWithAnyRun(part, character, depth+1) }
	switch e.op {
	case opRepeat:
		return e.high == Unbounded && a.covers(e.left, character)
	case opConcat:
		return check(e.left) || e.left.nullable() && check(e.right)
	case opChoice:
		return slices.ContainsFunc(e.parts, check)
	case opRule:
		return check(e.left)
	case opIntersection:
		// Each run begins infinitely many matches, so excluding finitely many leaves one.
		return len(e.parts) == 1 && e.right.finite && check(e.parts[0])
	}
	return false
}

// covers reports whether e matches each text of character, and nothing longer that begins with one.
func (a *automaton) covers(e, character *Expr) bool {
	if character == Empty {
		return e == Empty
	}
	key := [2]*Expr{e, character}
	covered, known := a.covered[key]
	if !known {
		covered = !e.nullable() && a.edgesCover(a.edgesOf(e), a.edgesOf(character))
		a.allocate(listBytes)
		a.covered[key] = covered
	}
	return covered
}

func (a *automaton) edgesCover(edges, wanted []edge) bool {
	for _, w := range wanted {
		for low := int(w.low); low <= int(w.high); low = int(edges[0].high) + 1 {
			for len(edges) > 0 && int(edges[0].high) < low {
				edges = edges[1:]
			}
			if len(edges) == 0 || int(edges[0].low) > low || !a.covers(edges[0].to, w.to) {
				return false
			}
		}
	}
	return true
}

// overlap reports whether two lists of edges have a byte in common.
func overlap(xs, ys []edge) bool {
	return slices.ContainsFunc(xs, func(x edge) bool {
		return slices.ContainsFunc(ys, func(y edge) bool { return x.low <= y.high && y.low <= x.high })
	})
}
