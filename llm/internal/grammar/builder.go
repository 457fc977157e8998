package grammar

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
)

// Builder makes expressions, and gives equal ones the same address. It belongs to one goroutine.
type Builder struct {
	budget
	nextID int64

	binary map[binaryKey]*Expr
	nary   map[string]*Expr
	key    []byte // scratch for the keys of nary

	edges       map[*Expr][]edge
	depth       int            // of the calls of edgesOf that are under way
	satisfiable map[*Expr]bool // what searches have found out about intersections
	classes     map[classKey]*Expr

	made []*Expr // in order, while a grammar is built; nil in a matcher
}

type binaryKey struct {
	left, right int64
	low, high   int32
	op          op
}

func newBuilder(ctx context.Context, firstID int64) *Builder {
	return &Builder{
		budget:      budget{limits: fullLimits, ctx: ctx},
		nextID:      firstID,
		binary:      map[binaryKey]*Expr{},
		nary:        map[string]*Expr{},
		edges:       map[*Expr][]edge{},
		satisfiable: map[*Expr]bool{},
	}
}

// add gives a new expression its id and its shortest length.
func (b *Builder) add(e *Expr) *Expr {
	b.allocate(exprBytes + pointerBytes*len(e.parts))
	e.id = b.nextID
	b.nextID++
	e.shortest = e.measure()
	if b.made != nil {
		b.made = append(b.made, e)
	}
	return e
}

// intern returns the expression with a key, which build makes if it is new.
func (b *Builder) intern(key binaryKey, build func() *Expr) *Expr {
	b.Spend(1)
	e := b.binary[key]
	if e == nil {
		e = b.add(build())
		b.binary[key] = e
	}
	return e
}

// internParts is intern for the operators that have a list of operands.
func (b *Builder) internParts(op op, parts []*Expr, right *Expr, build func() *Expr) *Expr {
	b.Spend(len(parts))
	b.key = binary.AppendVarint(append(b.key[:0], byte(op)), right.id)
	for _, part := range parts {
		b.key = binary.AppendVarint(b.key, part.id)
	}
	e := b.nary[string(b.key)]
	if e == nil {
		e = b.add(build())
		b.nary[string(b.key)] = e
	}
	return e
}

func sortedSet(parts []*Expr) []*Expr {
	slices.SortFunc(parts, func(x, y *Expr) int { return cmp.Compare(x.id, y.id) })
	return slices.Compact(parts)
}

func allFinite(parts []*Expr) bool {
	return !slices.ContainsFunc(parts, func(e *Expr) bool { return !e.finite })
}

func (b *Builder) byteRange(low, high byte) *Expr {
	if low == high {
		return &singleBytes[low]
	}
	return b.intern(binaryKey{op: opBytes, low: int32(low), high: int32(high)}, func() *Expr {
		return &Expr{op: opBytes, finite: true, shortest: 1, low: int32(low), high: int32(high)}
	})
}

// Literal matches exactly a text.
func (b *Builder) Literal(text string) *Expr {
	e := Empty
	for i := len(text) - 1; i >= 0; i-- {
		e = b.concat(&singleBytes[text[i]], e)
	}
	return e
}

// Sequence matches its parts one after another.
func (b *Builder) Sequence(parts ...*Expr) *Expr {
	e := Empty
	for _, part := range slices.Backward(parts) {
		e = b.concat(part, e)
	}
	return e
}

// concat nests to the right, so that a derivative changes only the head of an expression.
func (b *Builder) concat(left, right *Expr) *Expr {
	switch {
	case left == Nothing || right == Nothing:
		return Nothing
	case left == Empty:
		return right
	case right == Empty:
		return left
	case left.op == opConcat:
		heads := make([]*Expr, 0, 16)
		for ; left.op == opConcat; left = left.right {
			heads = append(heads, left.left)
		}
		return b.Sequence(append(heads, left, right)...)
	}
	return b.intern(binaryKey{op: opConcat, left: left.id, right: right.id}, func() *Expr {
		return &Expr{op: opConcat, finite: left.finite && right.finite, left: left, right: right}
	})
}

// Choice matches what any of its parts does.
func (b *Builder) Choice(parts ...*Expr) *Expr {
	if len(parts) == 1 {
		return parts[0]
	}
	flat := make([]*Expr, 0, 8)
	for _, part := range parts {
		switch {
		case part.op == opChoice:
			flat = append(flat, part.parts...)
		case part != Nothing:
			flat = append(flat, part)
		}
	}
	flat = sortedSet(flat)
	switch len(flat) {
	case 0:
		return Nothing
	case 1:
		return flat[0]
	}
	return b.internParts(opChoice, flat, Nothing, func() *Expr {
		anyText := slices.ContainsFunc(flat, func(e *Expr) bool { return e.anyText })
		return &Expr{op: opChoice, finite: allFinite(flat), anyText: anyText, parts: slices.Clone(flat)}
	})
}

// Optional matches what e does, and the empty text.
func (b *Builder) Optional(e *Expr) *Expr { return b.Choice(Empty, e) }

// Repeat matches e from low to high times. The high count may be [Unbounded].
func (b *Builder) Repeat(e *Expr, low, high int) *Expr {
	switch {
	case low > high || e == Nothing && low > 0:
		return Nothing
	case high == 0 || e == Nothing || e == Empty:
		return Empty
	case low == 1 && high == 1:
		return e
	}
	key := binaryKey{op: opRepeat, left: e.id, low: int32(min(low, Unbounded)), high: int32(min(high, Unbounded))}
	return b.intern(key, func() *Expr {
		return &Expr{op: opRepeat, finite: e.finite && key.high != Unbounded, left: e, low: key.low, high: key.high}
	})
}

// Rule returns an expression that may be used before [Builder.Define] says what it matches.
func (b *Builder) Rule() *Expr { return b.add(&Expr{op: opRule, left: Nothing}) }

// Define gives a rule its body.
func (b *Builder) Define(rule, body *Expr) {
	rule.left = body
	rule.shortest = rule.measure()
}

// Group matches what e does. Sequences and choices copy the parts of those within them, but only
// refer to a group, which keeps a grammar small that has e in many places.
func (b *Builder) Group(e *Expr) *Expr {
	if e.op != opConcat && e.op != opChoice {
		return e
	}
	return b.intern(binaryKey{op: opRule, left: e.id}, func() *Expr {
		return &Expr{op: opRule, finite: e.finite, left: e}
	})
}
