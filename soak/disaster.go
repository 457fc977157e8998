package soak

import (
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// disaster breaks a runtime for good while its users are in mid-step. Every user
// must then get an error, and none a wrong result.
type disaster struct {
	name      string
	strike    func(w *world)
	onlySteps bool // only steps fail afterwards; other calls still work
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
		_ = eventually(func() (unmet, fatal error) { // If they live on, callLate finds a step that works.
			if len(w.find("quire-workers")) > 0 {
				unmet = errors.New("the workers live")
			}
			return unmet, nil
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

// unlessDisaster returns err, unless it is the ErrClosed that a disaster causes.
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
			errorOf(u.openPrompt(&messages.Open{})),
			errorOf(u.rt.Stats(u.ctx)),
			errorOf(u.rt.Dump(u.ctx)),
			errorOf(u.rt.Clear(u.ctx)),
			errorOf(u.rt.Compact(u.ctx)),
			u.rt.Forget(u.ctx),
		}
	}
	for _, s := range u.sequences {
		calls = append(calls, errorOf(u.begin([]input{inputOf(s, 1)})))
		if !u.disaster.onlySteps {
			calls = append(calls, errorOf(u.forkOf(s)), errorOf(s.Room(u.ctx)))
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

// errorOf drops the value of a call that returns a value and an error.
func errorOf[T any](_ T, err error) error { return err }
