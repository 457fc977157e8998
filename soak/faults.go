package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// brittle is a context that ends once it has been consulted so often, which over
// many operations is at every place that consults it.
type brittle struct {
	context.Context
	cancel func()
	left   atomic.Int32
}

func newBrittle(ctx context.Context, cancel func(), looks int32) *brittle {
	b := &brittle{Context: ctx, cancel: cancel}
	b.left.Store(looks)
	return b
}

func (b *brittle) Err() error {
	if b.left.Add(-1) < 0 {
		b.cancel()
	}
	return b.Context.Err()
}

// cancellably runs an operation under a context that doom may arrange to end. If that
// stops the operation, no sequence may have changed.
func (u *user) cancellably(doom func(), operation func() error) error {
	lasting := u.ctx
	u.ctx, u.cancel = context.WithCancel(lasting)
	doom()
	err := operation()
	u.cancel()
	if u.ctx = lasting; !errors.Is(err, context.Canceled) || lasting.Err() != nil {
		return err
	}
	u.did("cancel")
	return u.compare(u.sequences...)
}

func (u *user) cancelAtRandom() {
	switch u.rng.IntN(24) {
	case 0:
		go u.cancel()
	case 1:
		u.ctx = newBrittle(u.ctx, u.cancel, u.rng.Int32N(1<<u.rng.IntN(5)))
	}
}

// cancelSoon cancels within microseconds, which no timer can.
func (u *user) cancelSoon() {
	running, cancel, delay := make(chan struct{}), u.cancel, time.Duration(u.rng.IntN(100_000))
	go func() {
		close(running)
		for start := time.Now(); time.Since(start) < delay; {
		}
		cancel()
	}()
	<-running
}

// interruptMoves cancels steps that begin by turning keys. It needs the others to
// wait, as among their work that is too short to hit.
func (u *user) interruptMoves() error {
	for i := 0; i < 16 && len(u.sequences) > 0; i++ {
		s := u.any()
		if err := u.shiftBy(s, messages.All(), 1); err != nil {
			return err
		}
		if err := u.cancellably(u.cancelSoon, func() error { return u.step(s) }); err != nil {
			return err
		}
	}
	return nil
}

// end closes a sequence, kills its actor or makes that panic.
func (u *user) end(s *sequence) (err error) {
	if !u.forget(s) {
		return nil
	}
	switch u.rng.IntN(8) {
	case 0:
		u.did("kill", s)
		u.system.Root.Stop(s.PID())
	case 1:
		u.did("crash", s)
		e := u.newEnvoy()
		defer e.leave()
		// If the request is put off, the panic is reported to whoever was served before.
		if _, refusal := ask[messages.Done](e, s.PID(), &private.Paste{}); !errors.Is(refusal, messages.ErrClosed) {
			err = expectPanic(refusal)
		}
	default:
		u.did("close", s)
	}
	s.Close()
	return err
}

// abandon leaves a handle to the garbage collector.
func (u *user) abandon(s *sequence) error {
	if u.chance(3) {
		u.did("abandon", s)
		u.forget(s)
	}
	return nil
}

// abandonStep drops a step's handle, or stops the actor that owns the step.
func (u *user) abandonStep(s *sequence) error {
	if !u.chance(2 + len(u.users)/8) { // It takes a collection.
		return nil
	}
	step, leave, err := u.begin([]actors.Input{{Sequence: s.Sequence, Tokens: u.tokens(9)}})
	if isShortage(err) {
		return nil
	} else if err != nil {
		return err
	}
	u.did("abandon step", s)
	u.takeLosses(step)
	leave()
	return cmp.Or(u.awaitFree(s), u.compare(s))
}

func (u *user) awaitFree(s *sequence) error {
	return eventually(func() (objection, failure error) {
		description, err := s.Describe(context.Background())
		if description.Busy {
			objection = fmt.Errorf("%v stays busy with a step that was abandoned", s)
		}
		return objection, err
	})
}

// errAborted says that a fault has ended the step, as it should.
var errAborted = errors.New("aborted")

// disturb now and then does something to a step between its layers.
func (u *user) disturb(step stepper, members []*sequence) error {
	u.strikeIfDue()
	switch u.rng.IntN(90) {
	case 0:
		u.did("abort")
		return errAborted
	case 1:
		u.did("panic")
		if err := expectPanic(step.Parallel(5, func(int, int) { panic("planted") })); err != nil {
			return err
		}
		return errAborted
	case 2, 3: // Its blocks are leased, so the rest must still be right.
		return u.end(members[0])
	case 4:
		cancel := u.cancel
		return step.Parallel(3, func(int, int) { cancel() })
	case 5:
		return u.stall(step, members[0])
	}
	return nil
}

// stall holds a worker up, and meanwhile tries the sequence, or ends it.
func (u *user) stall(step stepper, s *sequence) (err error) {
	u.did("stall", s)
	held, release, stalled := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		stalled <- step.Parallel(4, func(_, task int) {
			if task == 3 {
				close(held)
				<-release
			}
		})
	}()
	select {
	case err := <-stalled: // The step has failed before that task.
		return err
	case <-held:
	}
	// None of this may wait for a worker.
	if u.chance(2) {
		err = u.end(s)
	} else if slices.Contains(u.sequences, s) {
		err = cmp.Or(u.compare(s), expectBusy(second(s.Fork(u.ctx))), expectBusy(second(s.Truncate(u.ctx, 0))))
	}
	time.Sleep(2 * time.Millisecond)
	close(release)
	return cmp.Or(err, <-stalled)
}

func expectPanic(err error) error {
	if _, ok := errors.AsType[*messages.PanicError](err); ok {
		return nil
	} else if err == nil {
		return errors.New("a panic went unreported")
	}
	return err
}

func expectBusy(err error) error {
	if errors.Is(err, messages.ErrBusy) {
		return nil
	} else if err == nil {
		return errors.New("a sequence was forked or edited in mid-step")
	}
	return err
}
