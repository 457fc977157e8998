package actors_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

func beginOne(sequence *actor.PID) *messages.Begin {
	return &messages.Begin{Batch: []messages.Input{{Sequence: sequence, Tokens: []int32{1}}}}
}

func (r *rig) awaitEmpty(what string) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		stats := r.stats()
		return stats.Held == 0 && stats.Sequences == 0
	})
}

func TestTerminatedFollowsTheLastAnswer(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	// The watcher is busy until the other actor has stopped, so that both messages wait in its mailbox.
	endWhileBusy := func(pid *actor.PID, name string, end any) {
		c.do(func(ctx actor.Context) {
			ctx.Watch(pid)
			ctx.Request(pid, end)
			for len(actorsNamed(system, name)) > 0 {
				runtime.Gosched()
			}
			time.Sleep(time.Millisecond)
		})
		hear[messages.Done](c)
		require.True(t, hear[actor.Terminated](c).Who.Equal(pid))
	}
	for range 20 {
		sequence := ask[messages.Opened](c, r.PID(), &messages.Open{}).Sequence
		step := ask[messages.Began](c, r.PID(), beginOne(sequence)).Step
		for layer, l := range r.layers {
			rows := func(heads int) messages.Rows { return messages.Rows{Data: make([]float32, 8*heads)} }
			attend := &messages.Attend{
				Layer:  layer,
				Query:  rows(l.Heads),
				Key:    rows(2),
				Value:  rows(2),
				Output: rows(l.Heads),
			}
			ask[messages.Done](c, step, attend)
		}
		endWhileBusy(step, "step", &messages.Commit{})
		endWhileBusy(sequence, "sequence", &messages.Close{})
	}
}

func TestTerminatedFollowsAForkOrPinThatPrecedesTheClose(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	for _, request := range slices.Repeat([]any{&messages.Fork{}, &messages.Pin{}}, 20) {
		sequence := ask[messages.Opened](c, r.PID(), &messages.Open{}).Sequence
		c.do(func(ctx actor.Context) {
			ctx.Watch(sequence)
			ctx.Request(sequence, &messages.Call{Request: request})
			ctx.Request(sequence, &messages.Call{Request: &messages.Close{}})
		})
		hear[messages.Reply](c)
		hear[messages.Reply](c)
		hear[actor.Terminated](c)
	}
}

func TestTerminatedFollowsThePhaseThatAClosingRuntimeInterrupts(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := r.fill(0)
	step := ask[messages.Began](c, r.PID(), beginOne(sequence.PID())).Step
	running := make(chan struct{})
	c.do(func(ctx actor.Context) {
		ctx.Watch(step)
		ctx.Request(step, &messages.Parallel{Tasks: 1, Do: func(int, int) {
			close(running)
			time.Sleep(50 * time.Millisecond)
		}})
	})
	<-running
	require.NoError(t, r.Close())
	_, overtook := (<-c.heard).(*actor.Terminated)
	require.False(t, overtook)
	hear[actor.Terminated](c)
	runtime.KeepAlive([]any{sequence, step})
}

func TestAnAbortOrADeadlineInterruptsAPhase(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := r.fill(0, 1, 2)
	var done atomic.Int64
	const tasks = 1_000_000
	endless := &messages.Parallel{Tasks: tasks, Do: func(int, int) {
		done.Add(1)
		time.Sleep(time.Millisecond)
	}}

	step := ask[messages.Began](c, r.PID(), beginOne(sequence.PID())).Step
	c.send(step, endless)
	eventually(t, "the phase runs", func() bool { return done.Load() > 0 })
	c.send(step, &messages.Abort{})
	require.ErrorIs(t, hear[messages.Failed](c).Err, messages.ErrClosed)
	hear[messages.Done](c)
	sequence.check()

	step = ask[messages.Began](c, r.PID(), beginOne(sequence.PID())).Step
	deadline := time.Now().Add(200 * time.Millisecond)
	reply := ask[messages.Reply](c, step, &messages.Call{Deadline: deadline, Request: endless})
	require.ErrorIs(t, reply.Answer.(*messages.Failed).Err, context.DeadlineExceeded)
	c.send(step, &messages.Abort{}) // On a slow machine the phase may never have begun.
	require.NoError(t, sequence.AwaitIdle(t.Context()))
	sequence.check()
	require.Less(t, done.Load(), int64(tasks))
}

func TestACommitPastItsDeadlineDoesNotHoldUpAnAbort(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := r.fill(0)
	step := ask[messages.Began](c, r.PID(), beginOne(sequence.PID())).Step
	c.send(step, &messages.Parallel{Tasks: 10_000, Do: func(int, int) { time.Sleep(time.Millisecond) }})
	deadline := time.Now().Add(50 * time.Millisecond)
	c.send(step, &messages.Call{Deadline: deadline, Request: &messages.Commit{}})
	time.Sleep(time.Until(deadline))
	c.send(step, &messages.Abort{})
	for range 3 {
		if done, is := (<-c.heard).(*messages.Done); is {
			require.IsType(t, &messages.Abort{}, done.Request)
		}
	}
	sequence.check()
}

func TestEveryAnswerReturnsItsCallsID(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := r.fill(0, 1, 2)
	for id, call := range []struct {
		to              *actor.PID
		request, answer any
	}{
		{r.PID(), &messages.GetStats{}, &messages.Stats{}},
		{r.PID(), &messages.CountTokens{}, &messages.TokenCount{}},
		{r.PID(), &messages.GetDump{}, &actors.Dump{}},
		{r.PID(), &messages.GetRoom{}, &messages.Done{}},
		{r.PID(), &messages.CheckFit{Batch: beginOne(sequence.PID()).Batch}, &messages.Fit{}},
		{r.PID(), &messages.SetBudget{Bytes: 70 * blockBytes}, &messages.Done{}},
		{r.PID(), &messages.Open{}, &messages.Opened{}},
		{r.PID(), "nonsense", &messages.Failed{}},
		{sequence.PID(), &messages.Fork{}, &messages.Opened{}},
		{sequence.PID(), &messages.Pin{}, &messages.Pinned{}},
		{sequence.PID(), &messages.Checkpoint{}, &messages.Done{}},
		{r.PID(), beginOne(sequence.PID()), &messages.Began{}},
	} {
		reply := ask[messages.Reply](c, call.to, &messages.Call{ID: id, Request: call.request})
		require.Equal(t, id, reply.ID)
		require.IsType(t, call.answer, reply.Answer)

		late := &messages.Call{ID: "late", Deadline: time.Now().Add(-time.Second), Request: call.request}
		reply = ask[messages.Reply](c, call.to, late)
		require.Equal(t, "late", reply.ID)
		require.ErrorIs(t, reply.Answer.(*messages.Failed).Err, context.DeadlineExceeded)
	}
}

func TestRoomByMessage(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := r.fill(0, 1, 2)
	require.Equal(t, 63*blockSize, ask[messages.Done](c, r.PID(), &messages.GetRoom{}).Tokens)
	require.Equal(t, 64*blockSize-3, ask[messages.Done](c, r.PID(), &messages.GetRoom{Sequence: sequence.PID()}).Tokens)
}

func TestABusySequenceSaysWhenItIsIdle(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := r.fill(0, 1, 2)
	ask[messages.Done](c, sequence.PID(), &messages.AwaitIdle{})

	step := r.begin(sequence.with(3))
	c.send(sequence.PID(), &messages.AwaitIdle{})
	soon := time.Now().Add(20 * time.Millisecond)
	reply := ask[messages.Reply](c, sequence.PID(), &messages.Call{Deadline: soon, Request: &messages.AwaitIdle{}})
	require.ErrorIs(t, reply.Answer.(*messages.Failed).Err, context.DeadlineExceeded)
	impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, sequence.AwaitIdle(impatient), context.DeadlineExceeded)

	step.Abort()
	hear[messages.Done](c)
}

func TestAnOwnerThatStopsOrRestartsLeavesNothingHeld(t *testing.T) {
	for name, end := range map[string]script{
		"stops":    func(ctx actor.Context) { ctx.Stop(ctx.Self()) },
		"restarts": func(actor.Context) { panic("planted") },
	} {
		r, system := startInSystem(t)
		r.fill(count(0, 9)...).Close()
		c := newClient(t, system)
		opened := ask[messages.Opened](c, r.PID(), &messages.Open{Prompt: messages.Prompt{Tokens: count(0, 9)}})
		fork := ask[messages.Opened](c, opened.Sequence, &messages.Fork{})
		pinned := ask[messages.Pinned](c, opened.Sequence, &messages.Pin{})
		began := ask[messages.Began](c, r.PID(), beginOne(opened.Sequence))

		c.do(end)
		r.awaitEmpty("its owner " + name)
		eventually(t, "the step stops", func() bool { return len(actorsNamed(system, "step")) == 0 })
		runtime.KeepAlive([]any{opened, fork, pinned, began})

		if name == "restarts" {
			again := ask[messages.Opened](c, r.PID(), &messages.Open{})
			ask[messages.Description](c, again.Sequence, &messages.Describe{})
		}
	}
}

func TestWhatAFutureOpensEndsWithItsLastReference(t *testing.T) {
	r, system := startInSystem(t)
	r.fill(count(0, 9)...).Close()
	ask := func(to *actor.PID, message any) any {
		answer, err := system.Root.RequestFuture(to, message, -1).Result()
		require.NoError(t, err)
		return answer
	}
	sequence := ask(r.PID(), &messages.Open{Prompt: messages.Prompt{Tokens: count(0, 9)}}).(*messages.Opened).Sequence
	require.IsType(t, &messages.Pinned{}, ask(sequence, &messages.Pin{}))
	require.IsType(t, &messages.Began{}, ask(r.PID(), beginOne(sequence)))
	eventually(t, "the step is collected", func() bool {
		runtime.GC()
		return !ask(sequence, &messages.Describe{}).(*messages.Description).Busy
	})
	require.Equal(t, 1, r.stats().Sequences)
	runtime.KeepAlive(sequence)

	eventually(t, "the sequence and the pin are collected", func() bool {
		runtime.GC()
		return r.stats().Held == 0
	})
}

// An actor loses a Pinned if it restarts before the answer arrives, or along with a sibling.
func TestAPinEndsWithItsAnswerUnlessItNamesAnOwner(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	short, long := r.fill(0), r.fill(count(100, 2*blockSize)...)
	ask[messages.Pinned](c, short.PID(), &messages.Pin{Owner: c.pid})
	ask[messages.Pinned](c, long.PID(), &messages.Pin{})
	short.Close()
	long.Close()
	eventually(t, "only the pin with a named owner is left", func() bool {
		runtime.GC()
		return r.stats().Held == blockBytes
	})
}

func TestAnAnswerToAFutureThatHasTimedOutHoldsNothing(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	r, system := startInSystem(t)
	sequence := r.fill(count(0, 9)...)
	owner := newClient(t, system).pid
	var undelivered atomic.Int64
	system.EventStream.Subscribe(func(event any) {
		if letter, dead := event.(*actor.DeadLetterEvent); dead && letter.PID.GetId() == "future$gone" {
			undelivered.Add(1)
		}
	})
	timedOut := system.NewLocalPID("future$gone")
	begin := beginOne(sequence.PID())
	begin.Owner = owner
	system.Root.RequestWithCustomSender(sequence.PID(), &messages.Fork{Owner: owner}, timedOut)
	system.Root.RequestWithCustomSender(sequence.PID(), &messages.Pin{Owner: owner}, timedOut)
	system.Root.RequestWithCustomSender(r.PID(), &messages.Open{Owner: owner}, timedOut)
	system.Root.RequestWithCustomSender(r.PID(), begin, timedOut)
	eventually(t, "all are answered", func() bool { return undelivered.Load() == 4 })
	require.False(t, sequence.describe().Busy)
	sequence.Close()
	r.awaitEmpty("all has come back")
}
