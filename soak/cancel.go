package soak

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/quire/quire/messages"
)

// countdown is a context that ends after a number of calls to Err. Over many operations it thus ends at
// every point where the runtime checks for cancellation.
type countdown struct {
	context.Context
	cancel func()
	left   atomic.Int32
}

func newCountdown(ctx context.Context, cancel func(), checks int32) *countdown {
	c := &countdown{Context: ctx, cancel: cancel}
	c.left.Store(checks)
	return c
}

func (c *countdown) Err() error {
	if left := c.left.Add(-1); left < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

// cancellably runs an operation under a context that arrange may set up to end. If that
// stops the operation, no sequence may have changed.
func (u *user) cancellably(arrange func(), operation func() error) error {
	lasting := u.ctx
	u.ctx, u.cancel = context.WithCancel(lasting)
	arrange()
	err := operation()
	u.cancel()
	u.ctx = lasting
	switch {
	case lasting.Err() != nil && isLate(err): // The operation's own deadline is no fault.
		return lasting.Err()
	case lasting.Err() != nil:
		return err
	case errors.Is(err, context.Canceled):
		u.did("cancel")
	case isLate(err):
		u.did("deadline")
	default:
		return err
	}
	return u.compare(u.sequences...)
}

func isLate(err error) bool { return errors.Is(err, context.DeadlineExceeded) }

func (u *user) cancelAtRandom() {
	switch u.rng.IntN(24) {
	case 0:
		go u.cancel()
	case 1:
		u.cancelAtRandomCheck()
	case 2:
		cancelParent := u.cancel
		ctx, cancel := context.WithTimeout(u.ctx, u.shortTime())
		u.ctx = ctx
		u.cancel = func() {
			cancel()
			cancelParent()
		}
	}
}

func (u *user) cancelAtRandomCheck() {
	u.ctx = newCountdown(u.ctx, u.cancel, u.rng.Int32N(1<<u.rng.IntN(5)))
}

// shortTime returns up to 16 ms, and mostly far less, so that it ends before, during or after a request.
func (u *user) shortTime() time.Duration { return time.Duration(u.rng.Int64N(1000 << u.rng.IntN(15))) }

// cancelSoon cancels within microseconds, which no timer can.
func (u *user) cancelSoon() {
	running := make(chan struct{})
	cancel := u.cancel
	delay := time.Duration(u.rng.IntN(100_000))
	go func() {
		close(running)
		for start := time.Now(); time.Since(start) < delay; {
		}
		cancel()
	}()
	<-running
}

// interruptCompaction makes holes, and cancels the compactions and steps that follow. The other users must
// be paused: on a busy runtime a cancellation would hardly ever arrive while blocks are being moved.
func (u *user) interruptCompaction() error {
	for i := 0; i < 16 && len(u.sequences) > 0; i++ {
		s := u.any()
		from := u.rng.IntN(s.model.Next()/2 + 1)
		if err := u.removeRange(s, messages.Range{From: from, To: from + u.config.BlockSize - 1}); err != nil {
			return err
		}
		arrange := []func(){u.cancelSoon, u.cancelAtRandomCheck}[u.rng.IntN(2)]
		if err := u.cancellably(arrange, func() error { return u.compact(s) }); err != nil {
			return err
		}
		if err := u.cancellably(u.cancelSoon, func() error { return u.step(s) }); err != nil {
			return err
		}
	}
	return nil
}
