package jinja

import (
	"errors"
	"sync/atomic"
	"time"
)

// Limits that keep a faulty template or an oversized chat from hanging, or from filling the memory or the stack.
const (
	maxSteps       = 1 << 22 // iterations of loops and calls of macros
	maxMacroDepth  = 100
	maxValueDepth  = 100     // of a value that is compared or written out
	maxRangeLength = 100_000 // as in Jinja's sandbox

	// The output, and any one value, may have baseText bytes and textPerByte for each byte of input.
	baseText, textPerByte = 4 << 20, 16
	// Work is the bytes of all values built, searched or compared. It must allow for
	// templates that grow a string piece by piece, copying it each time.
	baseWork, workPerByte = 256 << 20, 64

	bytesPerItem  = 32 // of a list: an interface and what it points to
	bytesPerEntry = 64 // of a dict or a scope
	bytesPerMark  = 16
)

// ErrTimeout is wrapped by the error of a rendering that passes its deadline.
var ErrTimeout = errors.New("rendering takes too long")

// budget is what one rendering may use, and has used.
type budget struct {
	maxText, maxWork int64
	timeout          time.Duration

	work, steps int64
	expired     atomic.Bool
}

func newBudget(inputBytes int, timeout time.Duration) *budget {
	n := int64(inputBytes)
	return &budget{maxText: baseText + textPerByte*n, maxWork: baseWork + workPerByte*n, timeout: timeout}
}

// checkTime fails once the deadline has passed. It precedes every operation whose time depends on the size of a value.
func (b *budget) checkTime() {
	if b.expired.Load() {
		fail("%w: more than %v", ErrTimeout, b.timeout.Round(time.Millisecond))
	}
}

// step counts an iteration of a loop, or a call of a macro.
func (b *budget) step() {
	b.checkTime()
	b.steps++
	if b.steps > maxSteps {
		fail("loops and macros ran more than %d times", maxSteps)
	}
}

// spend counts bytes as work.
func (b *budget) spend(bytes int) {
	b.checkTime()
	b.work += int64(bytes)
	if b.work > b.maxWork {
		fail("rendering would copy or search more than %d bytes", b.maxWork)
	}
}

// fits fails if a value of count parts, each of size bytes, would be too large. Call it before building the value.
func (b *budget) fits(count int64, size int) {
	if size > 0 && count > b.maxText/int64(size) {
		fail("the text would be longer than %d bytes", b.maxText)
	}
}

// allowItems counts a list of n items, before it is built.
func (b *budget) allowItems(n int) {
	b.fits(int64(n), bytesPerItem)
	b.spend((n + 1) * bytesPerItem)
}

func checkDepth(depth int) {
	if depth > maxValueDepth {
		fail("values nest more than %d deep, or one contains itself", maxValueDepth)
	}
}
