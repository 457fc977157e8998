package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
)

// meddle does what reaches into others' sequences without changing their content.
func (u *user) meddle(s *sequence) (err error) {
	switch u.rng.IntN(5) {
	case 0:
		u.did("compact all")
		_, err = u.rt.Compact(u.ctx)
	case 1:
		u.did("remove nothing from all")
		if _, err = u.rt.Remove(u.ctx, 1<<30, messages.End); errors.Is(err, messages.ErrBusy) {
			return nil
		}
	case 2:
		if u.chance(1 + len(u.users)/16) { // Its cost grows with them.
			err = u.dump()
		}
	case 3:
		if u.chance(len(u.users)) {
			u.did("forget")
			err = u.rt.Forget(u.ctx)
		}
	case 4:
		u.did("ask by message")
		e := u.newEnvoy()
		defer e.leave()
		err = cmp.Or(
			second(ask[messages.Stats](e, u.rt.PID(), &messages.GetStats{})),
			second(ask[messages.Reuse](e, u.rt.PID(), &messages.Explain{Prompt: u.prompt(s)})),
			second(ask[messages.Done](e, u.rt.PID(), &messages.Compact{})),
		)
	}
	return err
}

func (u *user) dump() error {
	u.did("dump")
	dump, err := u.rt.Dump(u.ctx)
	if err == nil && (dump.String() == "" || len(dump.Blocks) > 0 && dump.ByBlock() == "") {
		return errors.New("a dump has no text")
	}
	return errors.Join(err, second(u.rt.BlockMap(u.ctx, 3)))
}

// sweep edits everybody's sequences, while they wait.
func (u *user) sweep() error {
	if u.struck.Load() { // The counts would be of whoever still answers.
		return nil
	}
	var all []*sequence
	for _, other := range u.users {
		all = append(all, other.sequences...)
	}
	if err := u.census(all); err != nil || len(u.sequences) == 0 {
		return err
	}
	if err := u.checkExplanation(); err != nil || len(u.users) > 1 && !u.chance(5) { // Sequences need time to grow.
		return err
	}
	return u.editAll(all)
}

// editAll makes one edit to all sequences. If it is refused or cancelled, nobody may have lost a token.
func (u *user) editAll(all []*sequence) (err error) {
	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	if u.chance(3) {
		ctx = newBrittle(ctx, cancel, u.rng.Int32N(3))
	}
	r, kept := messages.All(), (*sequence)(nil)
	var got, want int
	switch u.rng.IntN(4) {
	case 0:
		kept = u.any()
		u.did("keep", kept)
		got, err = u.rt.Keep(ctx, kept.Sequence)
	case 1:
		u.did("clear")
		got, err = u.rt.Clear(ctx)
	default:
		r = u.span(u.any())
		u.did("remove from all", r)
		got, err = u.rt.Remove(ctx, r.From, r.To)
		if errors.As(err, new(*messages.PrunedError)) && u.prunes() || errors.As(err, new(*messages.StateError)) && u.hasState() || u.rotationRefuses(err) {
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
			want, s.model, s.todo, s.edited = want+removed, s.model.Without(r), nil, s.edited || removed > 0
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

// checkExplanation opens a prompt while nobody works, which must reuse what Explain said.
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
