package llm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
)

// shift makes room in a full context by dropping tokens after its head.
type shift struct{ context, keep, drop int }

func newShift(context, keep int) (*shift, error) {
	keep = cmp.Or(keep, min(64, context/4))
	if context-keep < 4 {
		return nil, fmt.Errorf("a context of %d tokens has no room to shift if %d are kept", context, keep)
	}
	return &shift{context: context, keep: keep, drop: (context - keep) / 2}, nil
}

// fit drops as many tokens as leave room for one more. It drops whole halves, so
// that the turns of a long chat are cut alike and find each other in the cache.
func (s *shift) fit(tokens []int32) (kept []int32, dropped int) {
	if s == nil || len(tokens) < s.context {
		return tokens, 0
	}
	dropped = ((len(tokens)-s.context)/s.drop + 1) * s.drop
	return slices.Concat(tokens[:s.keep], tokens[s.keep+dropped:]), dropped
}

// makeRoom shifts a lane whose context is full. Where its model cannot make that
// edit, the tokens after the head are computed again; windows and state may need all of them.
func (s *shift) makeRoom(ctx context.Context, j *job, l *lane) (dropped int, err error) {
	l.tokens, dropped = s.fit(l.tokens)
	if dropped == 0 {
		return 0, nil
	}
	l.keptAtShift = s.keep
	_, err = l.sequence.Remove(ctx, s.keep, s.keep+dropped)
	if err == nil {
		_, err = l.sequence.Shift(ctx, s.keep+dropped, messages.End, -dropped)
	}
	if err != nil {
		return dropped, j.resume(ctx, l)
	}
	l.computed, l.shifted = l.computed-dropped, true
	return dropped, nil
}

// unshift has a job's shifted lanes computed afresh, and reports whether there
// were any. The slots that a shift empties within a window cannot always be
// compacted, so a lane may need a block more than the same tokens would unedited.
func (j *job) unshift(ctx context.Context) (found bool) {
	for _, l := range j.lanes {
		if !l.shifted {
			continue
		}
		l.close()
		l.err, found = j.resume(ctx, l), true
	}
	return found
}
