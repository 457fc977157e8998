package actors

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const (
	// spins is how often a waiter looks before it lets other goroutines run.
	spins = 2000
	// patience is how long it keeps looking before it gives up its processor. It
	// outlasts the serial work between a model's phases.
	patience = 200 * time.Microsecond
)

// crew runs the phases of one step. A message per phase would cost more than a
// small model's arithmetic, so actors are invited once, stay while there is
// work, and claim tasks from a counter.
type crew struct {
	ctx     context.Context
	done    <-chan struct{} // the context's
	rt      *Runtime
	workers *Workers
	helping bool // the caller works too, in seat 0
	invite  private.Invite
	present []atomic.Bool // by seat: invited or at work

	failure   atomic.Pointer[error] // the first; later tasks are skipped
	parked    atomic.Bool
	wake      chan struct{}
	dismissed atomic.Bool

	// A line of memory takes up to a quarter of a microsecond from core to core. So
	// the phase has one to itself, and all that is above changes seldom.
	_ cpu.CacheLinePad
	// The current phase. It cannot end while a claimed task is unfinished, so
	// whoever has claimed one may read these.
	do         func(worker, task int)
	tasks      int
	unclaimed  atomic.Int64
	unfinished atomic.Int64
	_          cpu.CacheLinePad
}

func newCrew(ctx context.Context, rt *Runtime, helping bool) *crew {
	c := &crew{
		ctx: ctx, done: ctx.Done(), rt: rt, workers: rt.workers, helping: helping,
		present: make([]atomic.Bool, len(rt.workers.seats)), wake: make(chan struct{}, 1),
	}
	c.invite.Join = c.join
	return c
}

// Workers implements attention.Workers.
func (c *crew) Workers() int { return len(c.present) }

// Parallel runs one phase. It ends when the tasks are done, whoever turned up.
func (c *crew) Parallel(tasks int, do func(worker, task int)) error {
	if err := c.check(); err != nil || tasks == 0 {
		return err
	}
	if c.helping && tasks == 1 { // Nobody else need hear of it.
		c.run(do, 0, 0, nil)
		return c.err()
	}
	c.do, c.tasks = do, tasks
	c.unfinished.Store(int64(tasks))
	if c.helping {
		c.unclaimed.Store(int64(tasks - 1)) // The first is the caller's.
	} else {
		c.unclaimed.Store(int64(tasks))
	}
	c.muster(tasks)
	c.finishPhase(do)
	c.do = nil // It may refer to the step's handle, which must stay collectable.
	return c.err()
}

// muster gets up to so many workers for the step. If the idle ones are too few
// it invites all, and whoever is free first comes.
func (c *crew) muster(wanted int) {
	first := 0
	if c.helping {
		first, wanted = 1, wanted-1
	}
	for seat := first; seat < len(c.present); seat++ {
		if c.present[seat].Load() {
			wanted--
		}
	}
	for _, all := range [...]bool{false, true} {
		for seat := first; seat < len(c.present) && wanted > 0; seat++ {
			if c.present[seat].Load() || c.present[seat].Swap(true) {
				continue
			}
			if !c.workers.invite(seat, &c.invite, all) {
				c.present[seat].Store(false)
			} else if !all {
				wanted--
			}
		}
	}
}

// check fails the step if its context or anything that it runs on has ended.
func (c *crew) check() error {
	switch {
	case isClosed(c.done):
		c.fail(c.ctx.Err())
	case isClosed(c.rt.closing):
		c.fail(c.rt.self.errClosed())
	case isClosed(c.workers.closing):
		c.fail(c.workers.self.errClosed())
	}
	return c.err()
}

func (c *crew) fail(err error) { c.failure.CompareAndSwap(nil, &err) }

func (c *crew) err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *crew) finishPhase(do func(worker, task int)) {
	// Deferred, so that no task is left running even if one ends this goroutine.
	defer c.awaitPhase()
	if c.helping {
		c.runClaimed(do, 0, 0, nil)
		c.work(0, nil)
	}
}

func (c *crew) awaitPhase() {
	finished := func() bool { return c.unfinished.Load() == 0 }
	if c.helping && waitBriefly(finished) {
		return
	}
	c.parked.Store(true)
	for closing := c.workers.closing; !finished(); {
		if c.err() != nil {
			c.work(0, nil) // This only strikes off what is left.
		}
		select {
		case <-c.wake:
		case <-closing:
			_, closing = c.check(), nil
		}
	}
	c.parked.Store(false)
}

// join is an attention actor's part.
func (c *crew) join(seat int) {
	s := &c.workers.seats[seat]
	hasWork := func() bool { return c.unclaimed.Load() > 0 }
	mustAct := func() bool { return hasWork() || c.dismissed.Load() || s.invited.Load() > 1 }
	for {
		c.work(seat, &s.tasks)
		if waitBriefly(mustAct) && hasWork() {
			continue
		}
		// A phase that begins just now either sees the empty seat or is seen here.
		c.present[seat].Store(false)
		if !hasWork() || c.present[seat].Swap(true) {
			return
		}
	}
}

// work runs tasks until none is left to claim.
func (c *crew) work(seat int, count *atomic.Int64) {
	for left := c.unclaimed.Load(); left > 0; left = c.unclaimed.Load() {
		if c.unclaimed.CompareAndSwap(left, left-1) {
			c.runClaimed(c.do, seat, c.tasks-int(left), count)
		}
	}
}

// runClaimed runs a task of the current phase, and strikes it off however it ends.
func (c *crew) runClaimed(do func(worker, task int), seat, task int, count *atomic.Int64) {
	defer func() {
		if (c.unfinished.Add(-1) == 0 || c.err() != nil) && c.parked.Load() {
			select {
			case c.wake <- struct{}{}:
			default:
			}
		}
	}()
	c.run(do, seat, task, count)
}

var errGoexit = errors.New("a task ended its goroutine")

func (c *crew) run(do func(worker, task int), seat, task int, count *atomic.Int64) {
	returned := false
	defer func() {
		if value := recover(); value != nil {
			c.fail(&messages.PanicError{Value: value, Stack: debug.Stack()})
		} else if !returned {
			c.fail(errGoexit)
		}
	}()
	if c.check() == nil {
		do(seat, task)
		if count != nil {
			count.Add(1)
		}
	}
	returned = true
}

// dismiss sends the actors back to their mailboxes.
func (c *crew) dismiss() { c.dismissed.Store(true) }

// waitBriefly spins, then yields, and reports whether ready came true before
// patience ran out.
func waitBriefly(ready func() bool) bool {
	var since time.Time
	for {
		for range spins {
			if ready() {
				return true
			}
		}
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > patience {
			return false
		}
		runtime.Gosched()
	}
}
