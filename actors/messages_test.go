package actors_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// addressed is a message and its recipient.
type addressed struct {
	to      *actor.PID
	message any
}

// remoteStep attends by message.
type remoteStep struct {
	*client
	pid *actor.PID
}

func (s remoteStep) AttendWith(request messages.Attend) error {
	ask[messages.Done](s.client, s.pid, &request)
	return nil
}

func (s remoteStep) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	ask[messages.Done](s.client, s.pid, &messages.Recur{Layer: layer, Parts: parts, Do: do})
	return nil
}

func TestEverythingByMessagesInTheCallersSystem(t *testing.T) {
	r, system := startInSystem(t, func(c *actors.Config) { c.Workers = 3 })
	c := newClient(t, system)
	tokens := count(0, 40)

	open := &messages.Open{Prompt: messages.Prompt{Tokens: tokens}}
	opened := ask[messages.Opened](c, r.PID(), open)
	require.Same(t, open, opened.Request)
	first := opened.Sequence

	batch := []messages.Input{{Sequence: first, Tokens: tokens}}
	began := ask[messages.Began](c, r.PID(), &messages.Begin{Batch: batch})
	require.Len(t, began.Positions, 40)
	model := &tracked{model: naive.Open(open.Prompt, 0)}
	r.attend(remoteStep{c, began.Step}, model.with(tokens...))
	total := func() (n int64) {
		for _, tasks := range r.Workers().Tasks() {
			n += tasks
		}
		return n
	}
	kernelTasks := total()
	require.GreaterOrEqual(t, kernelTasks, int64(2*len(r.layers)), "the actors stored and attended in each layer")
	ask[messages.Done](c, began.Step, &messages.Parallel{Tasks: 100, Do: func(int, int) {}})
	require.Equal(t, kernelTasks+100, total(), "the actors ran every task")
	ask[messages.Done](c, began.Step, &messages.Commit{Keep: []int{30}})

	second := ask[messages.Opened](c, first, &messages.Fork{}).Sequence
	ask[messages.Done](c, second, &messages.Truncate{Length: 9})
	require.Equal(t, 9, ask[messages.Description](c, second, &messages.Describe{}).Length)
	third := ask[messages.Opened](c, r.PID(), open)
	require.Equal(t, 28, third.Reused)

	require.Len(t, actorsNamed(system, "sequence"), 3)
	require.Len(t, actorsNamed(system, "pool"), 1)
	require.Len(t, actorsNamed(system, "attention"), 3)

	for _, sequence := range []*actor.PID{first, second, third.Sequence} {
		ask[messages.Done](c, sequence, &messages.Close{})
	}
	require.Zero(t, ask[messages.Stats](c, r.PID(), &messages.GetStats{}).Held)
	eventually(t, "the sequences and the step have stopped", func() bool {
		return len(actorsNamed(system, "sequence"))+len(actorsNamed(system, "step")) == 0
	})

	require.NoError(t, r.Close())
	for _, name := range []string{"quire", "pool", "attention"} {
		require.Empty(t, actorsNamed(system, name))
	}
	require.False(t, system.IsStopped(), "the caller's system goes on")
}

func TestEditsAndQueriesByMessages(t *testing.T) {
	r, system := startInSystem(t, withRoPE)
	c := newClient(t, system)
	s := r.fill(count(0, 20)...)
	other := ask[messages.Opened](c, r.PID(), &messages.Open{}).Sequence
	var file bytes.Buffer
	for _, e := range []struct {
		addressed
		tokens int
	}{
		{addressed{r.PID(), &messages.Copy{From: s.PID(), To: other, Range: messages.Range{To: 3}}}, 3},
		{addressed{s.PID(), &messages.Remove{Range: messages.Range{From: 5, To: 11}}}, 6},
		{addressed{r.PID(), &messages.Compact{}}, 9},
		{addressed{s.PID(), &messages.Shift{Range: messages.Range{From: 11, To: messages.End}, Delta: -6}}, 9},
		{addressed{other, &messages.Divide{Range: messages.All(), Divisor: 2}}, 3},
		{addressed{other, &messages.Count{Range: messages.Range{To: 1}}}, 2},
		{addressed{r.PID(), &messages.RemoveAll{Range: messages.Range{To: 1}}}, 3},
		{addressed{r.PID(), &messages.Save{Sequence: s.PID(), Writer: &file}}, 0},
		{addressed{r.PID(), &messages.Keep{Sequence: other}}, 13},
		{addressed{r.PID(), &messages.Clear{}}, 1},
	} {
		require.Equal(t, &messages.Done{Request: e.message, Tokens: e.tokens}, ask[messages.Done](c, e.to, e.message))
	}
	restored := ask[messages.Opened](c, r.PID(), &messages.Restore{Reader: &file}).Sequence
	listed := ask[messages.Tokens](c, restored, &messages.ListTokens{Range: messages.All()})
	require.Equal(t, messages.Token{Position: 5, ID: 11}, listed.Tokens[4])
	require.Equal(t, 13, ask[messages.TokenCount](c, r.PID(), &messages.CountTokens{}).Total)
	reuse := ask[messages.Reuse](c, r.PID(), &messages.Explain{Prompt: messages.Prompt{Tokens: count(0, 5)}})
	require.Equal(t, messages.Exhausted, reuse.Reason)
	require.Len(t, ask[actors.Dump](c, r.PID(), &messages.GetDump{}).Sequences, 2)
}

func TestBadMessagesAreAnswered(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	sequence := ask[messages.Opened](c, r.PID(), &messages.Open{}).Sequence
	begin := func(pid *actor.PID) *messages.Begin {
		return &messages.Begin{Batch: []messages.Input{{Sequence: pid, Tokens: []int32{1}}}}
	}
	for message, e := range map[string]addressed{
		"the runtime does not take a messages.Open":   {r.PID(), messages.Open{}},
		"a sequence does not take a *messages.Commit": {sequence, &messages.Commit{}},
		"the message is a nil *messages.Open":         {r.PID(), (*messages.Open)(nil)},
		"input 0 has no sequence":                     {r.PID(), begin(nil)},
		"input 0: the sequence is closed":             {r.PID(), begin(c.pid)},
	} {
		require.EqualError(t, ask[messages.Failed](c, e.to, e.message).Err, message)
	}

	step := ask[messages.Began](c, r.PID(), begin(sequence)).Step
	failed := ask[messages.Failed](c, step, &messages.Parallel{Tasks: 3, Do: func(int, int) { panic("boom") }})
	require.EqualError(t, failed.Err, "panic: boom")
	require.Zero(t, r.stats().Held)
}

func TestAnOwnerTakesItsSequencesAndStepsWithIt(t *testing.T) {
	r, system := startInSystem(t, withoutPrefixCache)
	c := newClient(t, system)
	kept := r.fill(0, 1)
	owned := ask[messages.Opened](c, r.PID(), &messages.Open{}).Sequence
	ask[messages.Opened](c, kept.PID(), &messages.Fork{})
	ask[messages.Began](c, r.PID(), &messages.Begin{Batch: []messages.Input{
		{Sequence: owned, Tokens: count(0, 9)}, {Sequence: kept.PID(), Tokens: count(2, 9)},
	}})
	r.requireBlocks(6, 0)

	system.Root.Stop(c.pid)
	eventually(t, "only the handle's sequence is left", func() bool {
		return r.stats().Sequences == 1 && len(actorsNamed(system, "step")) == 0
	})
	r.requireBlocks(1, 0)
	kept.check()
}

func TestAStalledWorkerHoldsUpNoOtherStep(t *testing.T) {
	r, system := startInSystem(t)
	begin := func(c *client) *actor.PID {
		return ask[messages.Began](c, r.PID(), beginOne(r.fill(0).PID())).Step
	}
	c := newClient(t, system)
	stalled := make(chan struct{})
	resume := make(chan struct{})
	defer close(resume)
	system.Root.Send(begin(c), &messages.Parallel{Tasks: 1, Do: func(int, int) { close(stalled); <-resume }})
	<-stalled
	ask[messages.Done](c, begin(c), &messages.Parallel{Tasks: 1, Do: func(int, int) {}})
}

func TestAFutureOwnsNothing(t *testing.T) {
	r, system := startInSystem(t)
	answer, err := system.Root.RequestFuture(r.PID(), &messages.Open{}, -1).Result()
	require.NoError(t, err)
	ask[messages.Description](newClient(t, system), answer.(*messages.Opened).Sequence, &messages.Describe{})
}

func TestACrashedSequenceReturnsItsBlocks(t *testing.T) {
	r, system := startInSystem(t, withoutPrefixCache)
	s := r.fill(count(0, 10)...)
	twin := s.fork()
	s.add(count(10, 10)...)

	corrupt := &private.EndStep{Tokens: []int32{1}, Grants: make([]private.Grant, 9)}
	require.ErrorAs(t, ask[messages.Failed](newClient(t, system), s.PID(), corrupt).Err, new(*messages.PanicError))
	eventually(t, "its account is closed", func() bool { return r.stats().Sequences == 1 })
	r.requireBlocks(3, 0)
	_, err := s.Len(t.Context())
	require.ErrorIs(t, err, messages.ErrClosed)
	twin.check()
}

func TestWithoutItsPoolTheRuntimeCloses(t *testing.T) {
	r, system := startInSystem(t)
	s := r.fill(0)
	system.Root.Stop(actorsNamed(system, "pool")[0])

	_, err := r.tryBegin(s.with(count(1, 9)...))
	require.ErrorIs(t, err, messages.ErrClosed)
	eventually(t, "all its actors are gone", func() bool {
		return len(slices.Concat(actorsNamed(system, "quire"), actorsNamed(system, "sequence"))) == 0
	})
	require.EqualError(t, r.Forget(t.Context()), "the runtime is closed: its pool was stopped")
}

func TestACrashOfThePoolIsReported(t *testing.T) {
	r, system := startInSystem(t)
	system.Root.Send(actorsNamed(system, "pool")[0], &private.Return{Blocks: []private.BlockID{99}})
	err := r.Forget(t.Context())
	require.ErrorIs(t, err, messages.ErrClosed)
	require.ErrorAs(t, err, new(*messages.PanicError))
	require.ErrorContains(t, err, "its pool crashed: panic: runtime error: index out of range")
}

func TestPinsAndMapsByMessage(t *testing.T) {
	r, system := startInSystem(t)
	c := newClient(t, system)
	s := r.fill(count(0, 6)...)
	pinned := ask[messages.Pinned](c, s.PID(), &messages.Pin{})
	blockMap := ask[actors.BlockMap](c, r.PID(), &messages.GetBlockMap{LastTokens: 2})
	require.Equal(t, []int32{4, 5}, blockMap.Sequences[0].Last)
	s.Close()
	require.Positive(t, ask[messages.Stats](c, r.PID(), &messages.GetStats{}).Held)
	require.ErrorContains(t, ask[messages.Failed](c, r.PID(), &messages.Unpin{}).Err, "nothing to unpin")
	require.Equal(t, 6, ask[messages.Done](c, r.PID(), &messages.Unpin{Pinned: pinned}).Tokens)
	require.Zero(t, ask[messages.Stats](c, r.PID(), &messages.GetStats{}).Held)
}
