package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
)

// maintain makes a call on the whole runtime that changes no sequence's content.
func (u *user) maintain(s *sequence) (err error) {
	switch u.rng.IntN(6) {
	case 0:
		u.did("compact all")
		_, err = u.rt.Compact(u.ctx)
	case 1:
		u.did("remove nothing from all")
		_, err = u.removeFromAll(u.ctx, messages.Range{From: 1 << 30, To: messages.End})
		if errors.Is(err, messages.ErrBusy) {
			return nil
		}
	case 2:
		if u.chance(1 + len(u.users)/16) { // Its cost grows with the users.
			err = u.dump()
		}
	case 3:
		if u.chance(len(u.users)) {
			u.did("forget")
			err = u.rt.Forget(u.ctx)
		}
	case 4:
		u.did("ask by message")
		err = cmp.Or(
			errorOf(ask[messages.Stats](u.ctx, u.proxy, u.rt.PID(), &messages.GetStats{})),
			errorOf(ask[messages.Reuse](u.ctx, u.proxy, u.rt.PID(), &messages.Explain{Prompt: u.prompt(s)})),
			errorOf(u.askRuntime(u.ctx, &messages.GetRoom{})),
			errorOf(u.askRuntime(u.ctx, &messages.Compact{})),
		)
	case 5:
		_, err = u.setBudget()
	}
	return err
}

func (u *user) dump() error {
	u.did("dump")
	dump, err := u.rt.Dump(u.ctx)
	if err == nil && (dump.String() == "" || len(dump.Blocks) > 0 && dump.ByBlock() == "") {
		return errors.New("a dump has no text")
	}
	return errors.Join(err, errorOf(u.rt.BlockMap(u.ctx, 3)))
}

// sweep makes the checks and edits for which all other users must wait.
func (u *user) sweep() error {
	if u.disasterBegun.Load() { // The counts would leave out the actors that have stopped.
		return nil
	}
	var all []*sequence
	for _, other := range u.users {
		all = append(all, other.sequences...)
	}
	if err := u.reconcile(all); err != nil || len(u.sequences) == 0 {
		return err
	}
	if err := u.checkExplanation(); err != nil {
		return err
	}
	if err := u.checkCapacity(u.any()); err != nil {
		return err
	}
	if len(u.users) > 1 && !u.chance(5) { // Sequences need time to grow.
		return nil
	}
	return u.editAll(all)
}

// editAll makes one edit to all sequences. If it is refused or cancelled, nobody may have lost a token.
func (u *user) editAll(all []*sequence) (err error) {
	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	if u.chance(3) {
		ctx = newCountdown(ctx, cancel, u.rng.Int32N(3))
	}
	r := messages.All()
	var kept *sequence
	var got, want int
	switch u.rng.IntN(4) {
	case 0:
		kept = u.any()
		u.did("keep", kept)
		got, err = u.keep(ctx, kept)
	case 1:
		u.did("clear")
		got, err = u.clear(ctx)
	default:
		r = u.span(u.any())
		u.did("remove from all", r)
		got, err = u.removeFromAll(ctx, r)
		_, pruned := errors.AsType[*messages.PrunedError](err)
		_, byState := errors.AsType[*messages.StateError](err)
		if pruned && u.prunes() || byState && u.hasState() || u.rotationRefuses(err) {
			r, err = messages.Range{}, nil
		}
	}
	if errors.Is(err, context.Canceled) && u.ctx.Err() == nil {
		u.did("cancel for all")
		r, kept, err = messages.Range{}, nil, nil
	} else if kept != nil {
		for _, other := range u.users {
			other.sequences = nil
		}
		u.sequences = []*sequence{kept}
	}
	for _, s := range all {
		if s != kept {
			removed := len(s.model.Tokens(r))
			want += removed
			s.edit(s.model.Without(r), removed)
		}
		if err == nil && (kept == nil || s == kept) {
			err = u.compare(s)
		}
	}
	if err == nil && got != want {
		err = fmt.Errorf("the edit affected %d tokens, and should have %d", got, want)
	}
	return err
}

func (u *user) keep(ctx context.Context, s *sequence) (int, error) {
	if u.byMessage(s) {
		return u.askRuntime(ctx, &messages.Keep{Sequence: s.PID()})
	}
	return u.rt.Keep(ctx, s.direct())
}

func (u *user) clear(ctx context.Context) (int, error) {
	if u.byMessage() {
		return u.askRuntime(ctx, &messages.Clear{})
	}
	return u.rt.Clear(ctx)
}

func (u *user) removeFromAll(ctx context.Context, r messages.Range) (int, error) {
	if u.byMessage() {
		return u.askRuntime(ctx, &messages.RemoveAll{Range: r})
	}
	return u.rt.Remove(ctx, r.From, r.To)
}

// checkExplanation checks that Open reuses the tokens that Explain has promised. The other users must be paused.
func (u *user) checkExplanation() error {
	prompt := u.prompt(u.any())
	u.did("explain", prompt)
	reuse, err := u.rt.Explain(u.ctx, prompt)
	if err != nil {
		return err
	}
	s, err := u.rt.Open(u.ctx, prompt)
	if err != nil {
		return err
	}
	defer s.Close()
	if s.Reused() != reuse.Tokens && !u.folder { // Files come and go.
		return fmt.Errorf("%d tokens were reused, but the explanation was %+v", s.Reused(), reuse)
	}
	return nil
}
