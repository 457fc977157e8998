package llm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
)

// Shifted keys and values have seen tokens that are gone, so a prefill of the context does not restore them.
// A preempted branch replays instead: it goes back to its last prefill, and makes the same shifts again.

// Every prefillPeriod-th shift is a prefill, which bounds a replay to about two and a half contexts.
const prefillPeriod = 4

// shift makes room in a full context by dropping tokens after its head.
type shift struct {
	context, keep, drop int // in tokens: the context's length, the head that stays, and what one shift removes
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

// fit drops as many tokens as leave room for one more. It drops a multiple of s.drop, so
// that the turns of a long chat are cut alike and find each other in the cache.
func (s *shift) fit(tokens []int32) (kept []int32, dropped int) {
	if len(tokens) < s.context {
		return tokens, 0
	}
	dropped = ((len(tokens)-s.context)/s.drop + 1) * s.drop
	return slices.Concat(tokens[:s.keep], tokens[s.keep+dropped:]), dropped
}

// makeRoom shifts a branch whose new token has filled its context.
func (s *shift) makeRoom(ctx context.Context, j *job, br *branch) (dropped int, err error) {
	if s == nil || len(br.tokens) < s.context {
		return 0, nil
	}
	return s.drop, s.apply(ctx, j, br)
}

// replay makes a replaying branch's next shift, once the branch has computed all tokens before it.
func (s *shift) replay(ctx context.Context, j *job, br *branch) error {
	if !br.replaying() || br.pending() > 0 {
		return nil
	}
	return s.apply(ctx, j, br)
}

// apply makes one shift. Unless that is done in place, the tokens after the head are
// computed again; windows and state may need all of them.
func (s *shift) apply(ctx context.Context, j *job, br *branch) error {
	br.shiftedOut = append(br.shiftedOut, br.tokens[s.keep:s.keep+s.drop]...)
	s.setTokens(br, slices.Concat(br.tokens[:s.keep], br.tokens[s.keep+s.drop:], br.backlog))
	if s.aligned && len(br.shiftedOut) < prefillPeriod*s.drop {
		if err := s.edit(ctx, br); err == nil {
			return nil
		}
	}
	br.shiftedOut, br.keptAtShift = nil, s.keep
	return j.resume(ctx, br)
}

// edit shifts a branch's sequence in place. It fails where the model cannot make that edit.
func (s *shift) edit(ctx context.Context, br *branch) error {
	if _, err := br.sequence.Remove(ctx, s.keep, s.keep+s.drop); err != nil {
		return err
	}
	if _, err := br.sequence.Shift(ctx, s.keep+s.drop, messages.End, -s.drop); err != nil {
		return err
	}
	br.computed -= s.drop
	return nil
}

// rewind takes a branch that has lost its sequence back to before its shifts in place, if it has made any.
func (s *shift) rewind(br *branch) {
	if br.shifted() {
		s.setTokens(br, slices.Concat(br.tokens[:s.keep], br.shiftedOut, br.tokens[s.keep:], br.backlog))
		br.shiftedOut = nil
	}
}

// retrace takes a new branch, whose tokens are a prompt and its answer, to its last prefill. It is then
// ready to replay the shifts since. It returns how many tokens all the answer's shifts drop.
func (s *shift) retrace(br *branch) (dropped int) {
	if s == nil {
		return 0
	}
	_, dropped = s.fit(br.tokens)
	beforePrefill := dropped - dropped%(prefillPeriod*s.drop)
	if beforePrefill > 0 {
		br.tokens, br.keptAtShift = slices.Delete(br.tokens, s.keep, s.keep+beforePrefill), s.keep
	}
	s.setTokens(br, br.tokens)
	return dropped
}

// setTokens gives a branch the tokens that come before its next shift, and leaves the rest in its backlog.
func (s *shift) setTokens(br *branch, tokens []int32) {
	n := min(len(tokens), s.context-1)
	br.tokens, br.backlog = tokens[:n:n], tokens[n:]
}
