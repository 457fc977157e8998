package actors

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/quire/quire/internal/reclaim"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Every edit returns how many tokens it affected, and spares forks and cached
// prefixes. One that is refused changes nothing: because positions would fall
// along the sequence, because it is in a step, or with a *messages.PrunedError
// because the next query would need keys that a window has let go.

// Truncate keeps the first length tokens and drops the rest.
func (s *Sequence) Truncate(ctx context.Context, length int) (int, error) {
	return s.askTokens(ctx, &messages.Truncate{Length: length})
}

// Remove drops the tokens at positions from up to to, which may be messages.End.
// Later ones keep their positions.
func (s *Sequence) Remove(ctx context.Context, from, to int) (int, error) {
	return s.askTokens(ctx, &messages.Remove{Range: messages.Range{From: from, To: to}})
}

// Shift adds delta to the positions in a range. Tokens that fall below 0 are dropped, and counted.
// No key is copied or rounded again: attention rotates its queries instead.
func (s *Sequence) Shift(ctx context.Context, from, to, delta int) (int, error) {
	return s.askTokens(ctx, &messages.Shift{Range: messages.Range{From: from, To: to}, Delta: delta})
}

// Divide divides the positions in a range, rounding down. Keys follow as with Shift.
func (s *Sequence) Divide(ctx context.Context, from, to, divisor int) (int, error) {
	return s.askTokens(ctx, &messages.Divide{Range: messages.Range{From: from, To: to}, Divisor: divisor})
}

// CopyTo gives another sequence the tokens in a range, at the same positions and
// in the same blocks. It keeps its own, which must all lie before or after them.
func (s *Sequence) CopyTo(ctx context.Context, target *Sequence, from, to int) (int, error) {
	switch {
	case target == nil || target.rt != s.rt:
		return 0, errors.New("the target is no sequence of this runtime")
	case target.holder == s.holder:
		return 0, errors.New("a sequence cannot be copied to itself")
	}
	snapshot, err := ask[private.Snapshot](ctx, s, &private.TakeSnapshot{Range: messages.Range{From: from, To: to}})
	if err != nil {
		return 0, err
	}
	defer snapshot.Holder.EndLease(s.rt.core.Pool)
	placed := len(snapshot.Prompt.Spans)+len(snapshot.Prompt.Grids) > 0
	return target.askTokens(ctx, &private.Paste{Content: &snapshot.Content, Placed: placed})
}

// Compact moves tokens into the holes that edits left, where that frees memory
// and no other sequence holds the blocks. Answers change by rounding at most.
func (s *Sequence) Compact(ctx context.Context) (int, error) {
	defer runtime.KeepAlive(s)
	return reclaim.Compact(ctx, s.rt.core, s.holder)
}

// Compact compacts every sequence that is not in a step. Begin does so by itself
// before it reports a shortage.
func (rt *Runtime) Compact(ctx context.Context) (int, error) { return reclaim.CompactAll(ctx, rt.core) }

// Remove drops the tokens in a range from every sequence, or from none.
func (rt *Runtime) Remove(ctx context.Context, from, to int) (removed int, err error) {
	rt.core.AllSequences.Lock()
	defer rt.core.AllSequences.Unlock()
	if err := rt.core.Check(ctx); err != nil {
		return 0, err
	}
	all := rt.core.Sequences()
	proposal := &private.ProposeRemoval{Range: messages.Range{From: from, To: to}}
	answers, err := private.AskAll[messages.Done](all, proposal)
	var locked []*private.Holder
	for i, answer := range answers {
		if answer != nil {
			locked = append(locked, all[i])
		}
	}
	answers, _ = private.AskAll[messages.Done](locked, &private.DecideRemoval{Apply: err == nil}) // None refuses.
	return sumTokens(answers), err
}

// Keep closes every sequence but one, and returns how many tokens they had.
func (rt *Runtime) Keep(ctx context.Context, kept *Sequence) (int, error) {
	if kept == nil || kept.rt != rt {
		return 0, errors.New("the sequence to keep is none of this runtime")
	}
	if _, err := kept.askTokens(ctx, &messages.Count{}); err != nil {
		return 0, err
	}
	return rt.closeAllBut(kept.holder), nil
}

func (rt *Runtime) closeAllBut(kept *private.Holder) (tokens int) {
	others := slices.DeleteFunc(rt.core.Sequences(), func(s *private.Holder) bool { return s == kept })
	answers, _ := private.AskAll[messages.Done](others, &messages.Close{}) // None refuses.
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
	_, err := private.Ask[messages.Done](ctx, rt.core.Pool, &messages.Forget{})
	return err
}

func sumTokens(answers []*messages.Done) (tokens int) {
	for _, answer := range answers {
		tokens += orZero(answer).Tokens
	}
	return tokens
}
