package tokenizer

import (
	"fmt"

	"github.com/ardanlabs/jinja"
)

// Limits that keep a faulty template, or a chat that drives a sound one, from
// hanging or from filling the memory or the stack.
const (
	maxTemplateSteps = 1 << 22 // turns of loops and calls of macros and functions
	maxMacroDepth    = 100
	maxValueDepth    = 100     // of a value that is compared or written out
	maxRangeLength   = 100_000 // as in Jinja's sandbox

	// The output, and any one value, may have baseText bytes and textPerByte for each of the chat's.
	baseText, textPerByte = 4 << 20, 16
	// Work is the bytes of all values built or searched. It must allow for
	// templates that grow a string piece by piece, copying it each time.
	baseWork, workPerByte = 256 << 20, 64

	bytesPerItem = 24 // the size of a jinja.Value
	// A dict takes about bytesPerDict, and bytesPerKey for each key.
	bytesPerDict, bytesPerKey = 384, 64
)

var errTooDeep = fmt.Errorf("values nest more than %d deep, or one contains itself", maxValueDepth)

// budget is what one rendering may use, and has used.
type budget struct {
	maxText, maxWork int64

	printed, work, steps, depth int64
}

func newBudget(chatBytes int) *budget {
	n := int64(chatBytes)
	return &budget{maxText: baseText + textPerByte*n, maxWork: baseWork + workPerByte*n}
}

// step counts a turn of a loop, or a call.
func (b *budget) step() error {
	b.steps++
	switch {
	case b.steps > maxTemplateSteps:
		return fmt.Errorf("loops and macros ran more than %d times", maxTemplateSteps)
	case b.depth > maxMacroDepth:
		return fmt.Errorf("macros nest more than %d deep", maxMacroDepth)
	}
	return nil
}

// fits refuses a text of base bytes and count times each more, before it is built.
func (b *budget) fits(base, count, each int64) error {
	if base > b.maxText || each > 0 && count > (b.maxText-base)/each {
		return fmt.Errorf("the text would be longer than %d bytes", b.maxText)
	}
	return nil
}

// charge counts a value as work, and returns it.
func (b *budget) charge(v jinja.Value) (jinja.Value, error) {
	var size int64
	if v.IsString() {
		size = int64(len(v.AsString()))
	} else if v.IsList() {
		size = bytesPerItem * int64(v.AsList().Len())
	}
	if err := b.spend(size); err != nil {
		return jinja.None(), err
	}
	return v, b.fits(size, 0, 0)
}

// newDict counts a dict as work, which bounds the memory of those that a loop nests.
func (b *budget) newDict(keys int) error { return b.spend(bytesPerDict + bytesPerKey*int64(keys)) }

func (b *budget) spend(work int64) error {
	if b.work += work; b.work > b.maxWork {
		return fmt.Errorf("rendering would copy or search more than %d bytes", b.maxWork)
	}
	return nil
}

// print counts text as output.
func (b *budget) print(text string) error {
	b.printed += int64(len(text))
	return b.fits(b.printed, 0, 0)
}
