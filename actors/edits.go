package actors

import (
	"context"
	"errors"
	"runtime"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Every edit returns how many tokens it affected, and spares forks and cached
// prefixes. One that is refused changes nothing: because positions would fall
// along the sequence, because it is in a step, or with a *messages.PrunedError
// because the next query would need keys that a window has let go.

// Truncate keeps so many of the first tokens and drops the rest.
func (s *Sequence) Truncate(ctx context.Context, length int) (int, error) {
	return s.count(ctx, &messages.Truncate{Length: length})
}

// Remove drops the tokens at positions from up to to, which may be messages.End.
// Later ones keep their positions.
func (s *Sequence) Remove(ctx context.Context, from, to int) (int, error) {
	return s.count(ctx, &messages.Remove{Range: messages.Range{From: from, To: to}})
}

// Shift adds delta to the positions in a range. Tokens that fall below 0 are
// dropped, and counted. The next step rotates the keys, and needs room for a
// copy of those that are shared.
func (s *Sequence) Shift(ctx context.Context, from, to, delta int) (int, error) {
	return s.count(ctx, &messages.Shift{Range: messages.Range{From: from, To: to}, Delta: delta})
}

// Divide divides the positions in a range, rounding down. Keys follow as with Shift.
func (s *Sequence) Divide(ctx context.Context, from, to, divisor int) (int, error) {
	return s.count(ctx, &messages.Divide{Range: messages.Range{From: from, To: to}, Divisor: divisor})
}

// count makes a request whose answer is a number of tokens.
func (s *Sequence) count(ctx context.Context, request any) (int, error) {
	done, err := ask[messages.Done](ctx, s, request)
	return orZero(done).Tokens, err
}

// CopyTo gives another sequence the tokens in a range, at the same positions and
// in the same blocks. It keeps its own, which must all lie before or after them.
func (s *Sequence) CopyTo(ctx context.Context, target *Sequence, from, to int) (int, error) {
	switch {
	case target == nil || target.rt != s.rt:
		return 0, errors.New("the target is no sequence of this runtime")
	case target.holder == s.holder && s.holder != nil:
		return 0, errors.New("a sequence cannot be copied to itself")
	}
	snapped, err := ask[private.Snapped](ctx, s, &private.Snapshot{Range: messages.Range{From: from, To: to}})
	if err != nil {
		return 0, err
	}
	defer s.rt.endLease(snapped.Holder)
	return target.count(ctx, &private.Paste{Content: &snapped.Content})
}

// Compact moves tokens into the holes that edits left, where that frees memory
// and no other sequence holds the blocks. Answers change by rounding at most.
func (s *Sequence) Compact(ctx context.Context) (int, error) { return s.compact(ctx, true) }

func (s *Sequence) compact(ctx context.Context, helping bool) (moved int, err error) {
	defer runtime.KeepAlive(s)
	step, err := s.rt.start(ctx, []Input{{Sequence: s}}, helping)
	if err != nil {
		if inner := errors.Unwrap(err); inner != nil { // There is no input to name.
			err = inner
		}
		return 0, err
	}
	for _, move := range step.members[0].view.TokenMoves() {
		if move.From != move.To {
			moved += move.Count
		}
	}
	step.settle(nil)
	return moved, nil
}

// Compact compacts every sequence that is not in a step. Begin does so by itself
// before it reports a shortage.
func (rt *Runtime) Compact(ctx context.Context) (int, error) {
	return rt.compactAll(ctx, true), rt.alive(ctx)
}

func (rt *Runtime) compactAll(ctx context.Context, helping bool) (moved int) {
	for _, s := range rt.sequences.Range {
		if s := s.(*Sequence); s.holder.Holed.Load() {
			n, _ := s.compact(ctx, helping) // One that is busy or closed is passed over.
			moved += n
		}
	}
	return moved
}

// Remove drops the tokens in a range from every sequence, or from none.
func (rt *Runtime) Remove(ctx context.Context, from, to int) (removed int, err error) {
	rt.sweeping.Lock()
	defer rt.sweeping.Unlock()
	if err := rt.alive(ctx); err != nil {
		return 0, err
	}
	var willing []*Sequence
	all := rt.allSequences()
	answers, err := askAll[messages.Done](all, &private.Propose{Range: messages.Range{From: from, To: to}})
	for i, answer := range answers {
		if answer != nil {
			willing = append(willing, all[i])
		}
	}
	answers, _ = askAll[messages.Done](willing, &private.Decide{Apply: err == nil})
	return sumTokens(answers), err
}

// Keep closes every sequence but one, and returns how many tokens they had.
func (rt *Runtime) Keep(ctx context.Context, kept *Sequence) (int, error) {
	if kept == nil || kept.rt != rt {
		return 0, errors.New("the sequence to keep is none of this runtime")
	}
	if _, err := kept.Len(ctx); err != nil {
		return 0, err
	}
	return rt.closeAll(kept.holder), nil
}

func (rt *Runtime) closeAll(but *private.Holder) int {
	var others []*Sequence
	for _, s := range rt.allSequences() {
		if s.holder != but {
			others = append(others, s)
		}
	}
	answers, _ := askAll[messages.Done](others, &messages.Close{}) // None refuses.
	return sumTokens(answers)
}

// Clear empties every sequence, which stays open, and the prefix cache in
// memory. It returns the sequences' tokens.
func (rt *Runtime) Clear(ctx context.Context) (int, error) {
	removed, err := rt.Remove(ctx, 0, messages.End)
	if err != nil {
		return 0, err
	}
	return removed, rt.Forget(context.WithoutCancel(ctx))
}

// Forget evicts every block that no sequence holds.
func (rt *Runtime) Forget(ctx context.Context) error {
	_, err := call[messages.Done](ctx, rt.pool, &messages.Forget{})
	return err
}

func sumTokens(answers []*messages.Done) (tokens int) {
	for _, answer := range answers {
		tokens += orZero(answer).Tokens
	}
	return tokens
}
