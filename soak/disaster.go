package soak

import (
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// disaster ends a runtime's working life while its users are in mid-step. Each
// must then get an error, and none a wrong result.
type disaster struct {
	name      string
	strike    func(w *world)
	onlySteps bool // fail after it; other calls still work
}

// disasters is indexed by the seed, modulo its length. Most rounds have none.
var disasters = [7]*disaster{
	2: {name: "runtime closed", strike: func(w *world) { _ = w.rt.Close() }}, // Closing again reports any error.
	4: {name: "pool crashed", strike: func(w *world) {
		w.system.Root.Send(w.find("/pool")[0], &private.Return{Blocks: []private.BlockID{private.NoBlock}})
		for _, err := w.rt.Stats(context.Background()); err == nil; {
			_, err = w.rt.Stats(context.Background())
		}
	}},
	6: {name: "worker killed", onlySteps: true, strike: func(w *world) {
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
	if u.disaster == nil || u.soak.done.Load() < u.disasterAt {
		return
	}
	if begun := u.disasterBegun.Swap(true); begun {
		return
	}
	u.did(u.disaster.name)
	go func() {
		defer close(u.disasterOver)
		u.disaster.strike(u.world)
	}()
}

// unlessDisaster forgives the error that a disaster must cause.
func (w *world) unlessDisaster(err error) error {
	if w.disasterBegun.Load() && errors.Is(err, messages.ErrClosed) {
		return nil
	}
	return err
}

// callLate checks that calls fail after a disaster.
func (u *user) callLate() error {
	<-u.disasterOver
	var calls []error
	if !u.disaster.onlySteps {
		calls = []error{
			second(u.openPrompt(&messages.Open{})),
			second(u.rt.Stats(u.ctx)),
			second(u.rt.Dump(u.ctx)),
			second(u.rt.Clear(u.ctx)),
			second(u.rt.Compact(u.ctx)),
			u.rt.Forget(u.ctx),
		}
	}
	for _, s := range u.sequences {
		calls = append(calls, second(u.begin([]input{inputOf(s, 1)})))
		if !u.disaster.onlySteps {
			calls = append(calls, second(u.forkOf(s)), second(s.Room(u.ctx)))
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
