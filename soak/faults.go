package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quire/quire/messages"
)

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
	case 2, 3: // The step has a lease on its blocks, so the remaining layers must still be right.
		return u.end(members[0])
	case 4:
		cancel := u.cancel
		return step.Parallel(3, func(int, int) { cancel() })
	case 5:
		return u.stall(step, members[0])
	case 6:
		if u.chance(4) {
			return u.loseOwner(nil)
		}
	case 7:
		if byMessage, is := step.(*messageStep); is {
			return u.interrupt(byMessage, members)
		}
	}
	return nil
}

// stall blocks a worker in mid-phase. Meanwhile it ends the sequence, or checks that the sequence answers
// queries and refuses edits.
func (u *user) stall(step stepper, s *sequence) (err error) {
	u.did("stall", s)
	held := make(chan struct{})
	release := make(chan struct{})
	stalled := make(chan error, 1)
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
		err = cmp.Or(u.compare(s), expectBusy(errorOf(u.forkOf(s))), expectBusy(errorOf(s.Truncate(u.ctx, 0))),
			u.expectNotIdle(s))
	}
	time.Sleep(2 * time.Millisecond)
	close(release)
	return cmp.Or(err, <-stalled)
}

// expectNotIdle checks that AwaitIdle times out on a sequence that is in a step.
func (u *user) expectNotIdle(s *sequence) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	u.did("await idle", s)
	err := s.AwaitIdle(ctx)
	if err == nil && !u.disasterBegun.Load() {
		return fmt.Errorf("%v is said to be idle in mid-step", s)
	} else if isLate(err) {
		return nil
	}
	return err
}

// interrupt ends a phase that would run for minutes: by a deadline, by an Abort, or by the end of the step's owner.
func (u *user) interrupt(step *messageStep, members []*sequence) error {
	started := make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	endless := &messages.Parallel{Tasks: 1 << 20, Do: func(int, int) {
		start()
		time.Sleep(time.Millisecond)
	}}
	if u.chance(3) {
		u.did("deadline in a phase")
		ctx, cancel := context.WithTimeout(context.Background(), u.shortTime())
		defer cancel()
		return expectAborted(errorOf(askTokens(ctx, step.owner, step.began.Step, endless)), context.DeadlineExceeded)
	}

	phase := step.owner.sendOrphaned(step.began.Step, endless)
	select {
	case <-started:
	case answer := <-phase.answer: // The step has failed before its first task.
		phase.deliver(answer)
		return errorOf(await[messages.Done](phase))
	}
	var err error
	if u.chance(2) {
		u.did("abort in a phase")
		_, err = askTokens(context.Background(), step.owner, step.began.Step, &messages.Abort{})
	} else {
		u.did("owner lost in a phase")
		err = u.orphan(step, members)
	}
	return cmp.Or(err, expectAborted(errorOf(await[messages.Done](phase)), messages.ErrClosed))
}

// expectAborted turns the error that an interrupted phase should have into errAborted.
func expectAborted(err, want error) error {
	if errors.Is(err, want) {
		return errAborted
	}
	return cmp.Or(err, errors.New("a phase was not interrupted"))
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
