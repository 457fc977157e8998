package grammar

import (
	"context"
	"errors"
	"fmt"
)

// ErrTooComplex is wrapped by the error for a grammar that passes a limit.
var ErrTooComplex = errors.New("the grammar is too complex")

// limits hold for building a grammar, and again for a match. They count work and not time, so
// that a grammar is accepted or refused alike on every machine.
type limits struct{ maxSteps, maxBytes int }

var (
	fullLimits  = limits{maxSteps: 8 << 20, maxBytes: 32 << 20}
	smallLimits = limits{maxSteps: 256 << 10, maxBytes: 4 << 20}
)

const (
	maxDepth = 4096 // of expressions within each other

	// stepsPerToken is what a match gets back for each token. A grammar can therefore make one token
	// slow, but not all of them.
	stepsPerToken = 32 << 10
)

// Estimates of memory, each with its entry in a map.
const (
	exprBytes    = 160
	edgeBytes    = 16
	listBytes    = 48
	pointerBytes = 8
)

// budget counts a builder's work. Past a limit it panics with an abort, which unwinds the recursion
// at once; the package's entry points turn that into their error.
type budget struct {
	limits
	ctx          context.Context
	steps, bytes int
}

type abort struct{ err error }

// Spend counts steps of work towards the limit. A step is about one lookup in a map.
func (b *budget) Spend(steps int) {
	const stepsPerCheck = 1 << 14
	before := b.steps
	b.steps += steps
	if b.steps/stepsPerCheck == before/stepsPerCheck {
		return
	}
	if err := b.ctx.Err(); err != nil {
		panic(abort{err})
	}
	if b.steps >= b.maxSteps {
		panic(abort{fmt.Errorf("%w: it takes more than %d steps", ErrTooComplex, b.maxSteps)})
	}
}

func (b *budget) allocate(bytes int) {
	b.bytes += bytes
	if b.bytes > b.maxBytes {
		panic(abort{fmt.Errorf("%w: it takes more than %d MiB", ErrTooComplex, b.maxBytes>>20)})
	}
}

func checkDepth(depth int) {
	if depth > maxDepth {
		panic(abort{fmt.Errorf("%w: it nests more than %d deep", ErrTooComplex, maxDepth)})
	}
}

// catchAbort is deferred by each entry point.
func catchAbort(err *error) {
	switch reason := recover().(type) {
	case nil:
	case abort:
		*err = reason.err
	default:
		panic(reason)
	}
}
