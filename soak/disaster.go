package soak

import (
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// disaster ends a runtime's working life while its users are in mid-step. Each
// must then get an error, and none a wrong result.
type disaster struct {
	name   string
	strike func(w *world)
	spares bool // all but steps
}

// disasters is by seed. Most rounds have none.
var disasters = [7]*disaster{
	2: {name: "runtime closed", strike: func(w *world) { _ = w.rt.Close() }}, // Closing again reports any error.
	4: {name: "pool crashed", strike: func(w *world) {
		w.system.Root.Send(w.find("/pool")[0], &private.Return{Blocks: []private.BlockID{private.NoBlock}})
		for _, err := w.rt.Stats(context.Background()); err == nil; {
			_, err = w.rt.Stats(context.Background())
		}
	}},
	6: {name: "worker killed", spares: true, strike: func(w *world) {
		w.system.Root.Stop(w.find("/attention")[0])
		_ = eventually(func() (objection, failure error) { // If they live on, the late step shows it.
			if len(w.find("quire-workers")) > 0 {
				objection = errors.New("the workers live")
			}
			return objection, nil
		})
	}},
}

// strikeIfDue starts the disaster, once. The caller goes on with its step.
func (u *user) strikeIfDue() {
	if u.disaster == nil || u.soak.done.Load() < u.doom || u.struck.Swap(true) {
		return
	}
	u.did(u.disaster.name)
	go func() {
		defer close(u.ruined)
		u.disaster.strike(u.world)
	}()
}

// unlessRuined forgives the error that a disaster must cause.
func (w *world) unlessRuined(err error) error {
	if w.struck.Load() && errors.Is(err, messages.ErrClosed) {
		return nil
	}
	return err
}

// callLate checks that calls fail after a disaster.
func (u *user) callLate() error {
	<-u.ruined
	ctx, rt := u.ctx, u.rt
	var calls []error
	if !u.disaster.spares {
		calls = append(calls, second(rt.Open(ctx, messages.Prompt{})), second(rt.Stats(ctx)), second(rt.Dump(ctx)),
			second(rt.Clear(ctx)), second(rt.Compact(ctx)), rt.Forget(ctx))
	}
	for _, s := range u.sequences {
		calls = append(calls, second(rt.Begin(ctx, []actors.Input{{Sequence: s.Sequence, Tokens: []int32{0}}})))
		if !u.disaster.spares {
			calls = append(calls, second(s.Fork(ctx)), second(s.Room(ctx)))
		}
	}
	for i, err := range calls {
		if !errors.Is(err, messages.ErrClosed) {
			return fmt.Errorf("%s, but late call %d gave %w", u.disaster.name, i, errors.Join(err, errNotClosed))
		}
	}
	u.did("late calls")
	return nil
}

var errNotClosed = errors.New("no ErrClosed")

func second[T any](_ T, err error) error { return err }
