package grammar

import (
	"context"
	"errors"
)

// ErrUnsatisfiable is the error for a grammar that no text matches.
var ErrUnsatisfiable = errors.New("no text can match")

var errLeftRecursion = errors.New("a rule begins with itself: left recursion is not supported")

// Grammar is a compiled grammar, for any vocabulary. It is safe for concurrent use.
type Grammar struct {
	root   *Expr
	nextID int64
	bytes  int
}

// Few grammars are built at once in a process, which bounds the memory for that. A grammar is first tried
// within a share of the limits, so that the common small ones do not queue behind large ones.
var (
	smallBuilds = make(chan struct{}, 4)
	largeBuilds = make(chan struct{}, 1)
)

// Build compiles the expression that build returns. It may call build twice.
func Build(ctx context.Context, build func(*Builder) (*Expr, error)) (*Grammar, error) {
	g, err := buildWithin(ctx, smallBuilds, smallLimits, build)
	if errors.Is(err, ErrTooComplex) {
		return buildWithin(ctx, largeBuilds, fullLimits, build)
	}
	return g, err
}

func buildWithin(
	ctx context.Context, semaphore chan struct{}, limits limits, build func(*Builder) (*Expr, error),
) (_ *Grammar, err error) {
	select {
	case semaphore <- struct{}{}:
		defer func() { <-semaphore }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer catchAbort(&err)
	b := newBuilder(ctx, firstFreeID)
	b.limits = limits
	b.made = []*Expr{}
	b.classes = map[classKey]*Expr{}
	root, err := build(b)
	if err != nil {
		return nil, err
	}
	b.measureRecursion()
	if b.hasLeftRecursion() {
		return nil, errLeftRecursion
	}
	if !root.viable() {
		return nil, ErrUnsatisfiable
	}
	return &Grammar{root: root, nextID: b.nextID, bytes: reachableBytes(root, b.nextID)}, nil
}

// Bytes estimates the memory that the grammar holds.
func (g *Grammar) Bytes() int { return g.bytes }

// reachableBytes estimates the memory of an expression and all within it, whose ids are below a limit.
func reachableBytes(root *Expr, limit int64) (bytes int) {
	seen := make([]bool, limit)
	for pending := []*Expr{root}; len(pending) > 0; {
		e := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if e != nil && !seen[e.id] {
			seen[e.id] = true
			bytes += exprBytes/2 + pointerBytes*len(e.parts) // It is in no map any more.
			pending = append(append(pending, e.left, e.right), e.parts...)
		}
	}
	return bytes
}

// measureRecursion corrects the lengths that were measured while a rule was still undefined.
func (b *Builder) measureRecursion() {
	for changed := true; changed; {
		changed = false
		b.Spend(len(b.made) / 4)
		for _, e := range b.made {
			if shortest := e.measure(); shortest < e.shortest {
				e.shortest = shortest
				changed = true
			}
		}
	}
}

// hasLeftRecursion reports whether a rule can come back to itself without reading a byte.
func (b *Builder) hasLeftRecursion() bool {
	const unseen, open, done = 0, 1, 2
	marks := make([]uint8, b.nextID)
	var loops func(e *Expr, depth int) bool
	loops = func(e *Expr, depth int) (found bool) {
		if marks[e.id] != unseen {
			return marks[e.id] == open
		}
		checkDepth(depth)
		marks[e.id] = open
		switch e.op {
		case opConcat:
			found = loops(e.left, depth+1) || e.left.nullable() && loops(e.right, depth+1)
		case opRepeat, opRule:
			found = loops(e.left, depth+1)
		case opChoice:
			for _, part := range e.parts {
				found = found || loops(part, depth+1)
			}
		}
		marks[e.id] = done
		return found
	}
	for _, e := range b.made {
		if e.op == opRule && loops(e, 0) {
			return true
		}
	}
	return false
}
