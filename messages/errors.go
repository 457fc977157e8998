package messages

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
)

var (
	// ErrClosed is wrapped by the error for using a runtime, sequence or step that has ended.
	ErrClosed = errors.New("closed")
	// ErrBusy is wrapped by the error for using a sequence that is in a step, or
	// a step that is in another call.
	ErrBusy = errors.New("busy")
	// ErrOrder is wrapped by the error for an edit or a step that would put a
	// token at a lower position than the one before it, or for a copy that would
	// overlap the target's own tokens.
	ErrOrder = errors.New("positions never fall")
	// ErrRotated refuses to choose positions, or to leave gaps in them, under an eviction policy that rotates keys.
	ErrRotated = errors.New("eviction rotates keys, which leaves the positions to it: " +
		"tokens can only be appended in order, and removed from the end")
	// ErrUnfindable is wrapped by the error for pinning or suspending a sequence that was
	// edited or that a lossy feature has acted on, and for pinning without a prefix cache.
	ErrUnfindable = errors.New("no prompt would find it in the cache")
)

// ShortageError reports that a batch does not fit. All figures are bytes.
type ShortageError struct {
	Need      int64
	Available int64 // free or evictable
	Budget    int64
	Group     string // if it is the cap on this group's state blocks that was reached
	Losses    []Loss // to eviction, if other steps took the room that it had made
}

func (e *ShortageError) Error() string {
	if e.Group != "" {
		return fmt.Sprintf("the state blocks are at their cap: the batch needs %s of %s, and %s of %s can be had",
			bytes(e.Need), e.Group, bytes(e.Available), bytes(e.Budget))
	}
	return fmt.Sprintf("the cache is full: the batch needs %s, and %s of the %s budget can be had",
		bytes(e.Need), bytes(e.Available), bytes(e.Budget))
}

func bytes(n int64) string { return humanize.IBytes(uint64(n)) }

// PrunedError refuses what would leave the next query in need of keys that a
// window has let go, or the next token in a block that it has.
type PrunedError struct {
	Layer    int // the first that lacks them
	Position int // of that query
	// Nearest is the closest position that would work: for a removal where it
	// starts, for a truncation the length, otherwise for the next query.
	Nearest int
}

func (e *PrunedError) Error() string {
	return fmt.Sprintf("a query at position %d would need keys that layer %d has pruned; "+
		"the nearest position that would work is %d", e.Position, e.Layer, e.Nearest)
}

// StateError refuses an edit that recurrent state cannot follow: it has taken in
// all of a sequence's tokens, and can neither give some back nor be joined to other state.
type StateError struct {
	Layer int // the first with state
	// Nearest is the closest position from which a removal would work: 0, or the
	// sequence's end. A copy works from 0 to the end, into an empty sequence.
	Nearest int
}

func (e *StateError) Error() string {
	return fmt.Sprintf("the state of layer %d stands for all of a sequence's tokens, and cannot be cut or joined; "+
		"the nearest position that would work is %d", e.Layer, e.Nearest)
}

// SpanError refuses a step, a commit or an edit that would end inside one of a prompt's Spans.
// The nearest lengths that would work are the span's two ends.
type SpanError struct {
	Span   Range
	Length int // that the sequence would have
}

func (e *SpanError) Error() string {
	return fmt.Sprintf("a length of %d would cut the span of tokens %d to %d, which see each other; "+
		"the nearest that would work are %d and %d", e.Length, e.Span.From, e.Span.To-1, e.Span.From, e.Span.To)
}

// NotFiniteError refuses a query, key, value or state with a number that is NaN, or infinite in the type
// that would store it. The step can go on if the layer is computed again; or abort it, and leave the input out.
type NotFiniteError struct {
	Layer, Input int
	Detail       string
}

func (e *NotFiniteError) Error() string {
	return fmt.Sprintf("layer %d, input %d: %s", e.Layer, e.Input, e.Detail)
}

// PanicError reports a panic that the runtime contained.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }
