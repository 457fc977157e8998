package llm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
)

// Shifted keys and values have seen tokens that are gone, so a prefill of the context does not restore them.
// A preempted lane replays instead: it goes back to its last prefill, and makes the same shifts again.

// prefillPeriod bounds a replay to about two and a half contexts: of so many shifts in a row, the last is a prefill.
const prefillPeriod = 4

// shift makes room in a full context by dropping tokens after its head.
type shift struct {
	context, keep, drop int
	// aligned says that keep and drop are whole blocks. Only such a shift is made in place. Any other would
	// leave holes, which the runtime compacts under pressure, and that changes bits.
	aligned bool
}

func newShift(context, keep, blockSize int) (*shift, error) {
	keep = cmp.Or(keep, min(64, context/4))
	if context-keep < 4 {
		return nil, fmt.Errorf("a context of %d tokens has no room to shift if %d are kept", context, keep)
	}
	alignedKeep := (keep + blockSize - 1) / blockSize * blockSize
	if blocks := (context - alignedKeep) / 2 / blockSize; blocks > 0 {
		return &shift{context: context, keep: alignedKeep, drop: blocks * blockSize, aligned: true}, nil
	}
	return &shift{context: context, keep: keep, drop: (context - keep) / 2}, nil
}

// fit drops as many tokens as leave room for one more. It drops whole halves, so
// that the turns of a long chat are cut alike and find each other in the cache.
func (s *shift) fit(tokens []int32) (kept []int32, dropped int) {
	if len(tokens) < s.context {
		return tokens, 0
	}
	dropped = ((len(tokens)-s.context)/s.drop + 1) * s.drop
	return slices.Concat(tokens[:s.keep], tokens[s.keep+dropped:]), dropped
}

// makeRoom shifts a lane whose new token has filled its context.
func (s *shift) makeRoom(ctx context.Context, j *job, l *lane) (dropped int, err error) {
	if s == nil || len(l.tokens) < s.context {
		return 0, nil
	}
	return s.drop, s.apply(ctx, j, l)
}

// replay makes a replaying lane's next shift, once the lane has computed all tokens before it.
func (s *shift) replay(ctx context.Context, j *job, l *lane) error {
	if !l.replaying() || l.pending() > 0 {
		return nil
	}
	return s.apply(ctx, j, l)
}

// apply makes one shift. Unless that is done in place, the tokens after the head are
// computed again; windows and state may need all of them.
func (s *shift) apply(ctx context.Context, j *job, l *lane) error {
	l.shiftedOut = append(l.shiftedOut, l.tokens[s.keep:s.keep+s.drop]...)
	s.setTokens(l, slices.Concat(l.tokens[:s.keep], l.tokens[s.keep+s.drop:], l.backlog))
	if s.aligned && len(l.shiftedOut) < prefillPeriod*s.drop {
		if err := s.edit(ctx, l); err == nil {
			return nil
		}
	}
	l.shiftedOut, l.keptAtShift = nil, s.keep
	return j.resume(ctx, l)
}

// edit shifts a lane's sequence in place. It fails where the model cannot make that edit.
func (s *shift) edit(ctx context.Context, l *lane) error {
	if _, err := l.sequence.Remove(ctx, s.keep, s.keep+s.drop); err != nil {
		return err
	}
	if _, err := l.sequence.Shift(ctx, s.keep+s.drop, messages.End, -s.drop); err != nil {
		return err
	}
	l.computed -= s.drop
	return nil
}

// rewind takes a lane that has lost its sequence back to before its shifts in place, if it has made any.
func (s *shift) rewind(l *lane) {
	if l.shifted() {
		s.setTokens(l, slices.Concat(l.tokens[:s.keep], l.shiftedOut, l.tokens[s.keep:], l.backlog))
		l.shiftedOut = nil
	}
}

// setTokens gives a lane the tokens that come before its next shift, and leaves the rest in its backlog.
func (s *shift) setTokens(l *lane, tokens []int32) {
	n := min(len(tokens), s.context-1)
	l.tokens, l.backlog = tokens[:n:n], tokens[n:]
}
