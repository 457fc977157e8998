package actors_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/messages"
)

func TestAStepMixesPrefillAndDecode(t *testing.T) {
	r := start(t, 16)
	old := r.fill(count(0, 6)...)
	fresh := r.openPrompt(messages.Prompt{})
	step := r.begin(fresh.with(7, 8, 9), old.with(6))
	require.Equal(t, []int{0, 1, 2, 6}, step.Positions())
	r.attend(step, fresh.with(7, 8, 9), old.with(6))
	require.NoError(t, step.Commit())
	require.ErrorIs(t, step.Commit(), messages.ErrClosed)
	require.ErrorIs(t, step.Parallel(1, func(int, int) {}), messages.ErrClosed)
}

func TestSameBitsHoweverBatchedChunkedOrCached(t *testing.T) {
	tokens := count(0, 600)
	for _, tier := range asm.Available() {
		for _, typ := range []asm.Type{asm.F16, asm.BF16, asm.F32, asm.Q8} {
			rng := rand.New(rand.NewPCG(uint64(tier), uint64(typ)))
			with := func(workers int) *rig {
				return start(t, 1024, func(c *actors.Config) {
					c.Layers = twoLayers[:1]
					c.Kernels = tier
					c.Type = typ
					c.Workers = workers
					c.BlockSize = 4 << rng.IntN(7)
				})
			}
			want := with(1).openPrompt(messages.Prompt{}).add(tokens...)

			r := with(2 + rng.IntN(4))
			cached := 1 + rng.IntN(300)
			r.fill(append(count(0, cached), -5, -6)...).Close()
			s := r.openPrompt(messages.Prompt{Tokens: tokens})
			mate := r.fill(-1)
			require.Equal(t, cached, s.Reused())
			got := slices.Clone(want[:cached*len(want)/len(tokens)])
			for rest := tokens[cached:]; len(rest) > 0; {
				n := min(len(rest), []int{1, 1, 7, 90}[rng.IntN(4)])
				if rng.IntN(3) == 0 {
					s = s.fork()
				}
				outputs := r.step(mate.with(count(0, 1+rng.IntN(3))...), s.with(rest[:n]...))
				got = append(got, outputs[1]...)
				rest = rest[n:]
			}
			require.True(t, slices.Equal(want, got), "%s kernels, %s cache", tier, typ)
		}
	}
}

func TestAbortLeavesNoTrace(t *testing.T) {
	r := start(t, 16)
	s := r.fill(count(0, 6)...)
	twin := s.fork()
	inputs := []input{s.with(count(50, 9)...), twin.with(count(70, 3)...)}
	step := r.begin(inputs...)
	r.attend(step, inputs...)
	step.Abort()

	require.ErrorIs(t, step.Commit(), messages.ErrClosed)
	r.requireBlocks(2, 0)
	s.check()
	twin.check()
}

func TestCommitFirst(t *testing.T) {
	r := start(t, 16)
	a, b := r.fill(0, 1), r.fill(5, 6, 7)
	inputs := []input{a.with(count(10, 11)...), b.with(count(30, 6)...)}
	step := r.begin(inputs...)
	r.attend(step, inputs...)
	require.NoError(t, step.CommitFirst([]int{3, 0}))

	a.model = a.model.With(count(10, 3))
	r.requireBlocks(3, 0)
	a.check()
	b.check()
}

func TestABadCommitAborts(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0, 1)
	for message, keep := range map[string][]int{
		"cannot commit: 2 counts for 1 inputs":            {1, 1},
		"cannot commit 4 tokens of input 0, which has 3":  {4},
		"cannot commit -1 tokens of input 0, which has 3": {-1},
	} {
		step := r.begin(s.with(2, 3, 4))
		r.attend(step, s.with(2, 3, 4))
		require.EqualError(t, step.CommitFirst(keep), message)
		s.check()
	}

	step := r.begin(s.with(2))
	_, err := naive.Attend(step, r.layers, r.typ, 0, naive.Growth{Sequence: s.model.With([]int32{2}), New: 1})
	require.NoError(t, err)
	require.EqualError(t, step.Commit(), "cannot commit: layer 1 was not computed in this step")
	s.check()
}

func TestBadArgumentsCanBeCorrected(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0)
	step := r.begin(s.with(1, 2))
	rows := messages.Rows{Data: make([]float32, 32)}
	require.EqualError(t, step.Attend(2, rows, rows, rows, rows), "there is no layer 2: 2 are declared")
	require.EqualError(t, step.Attend(0, rows, rows, rows, rows),
		"layer 0: query has 32 numbers, but 2 rows of 4 heads of 8 make 64")
	require.Error(t, step.Parallel(-1, func(int, int) {}))
	require.Error(t, step.Parallel(1, nil))
	r.attend(step, s.with(1, 2))
	require.NoError(t, step.Commit())
}

func TestBadBatches(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0)
	foreign := start(t, 16).fill(0)
	for message, inputs := range map[string][]input{
		"the batch is empty":                       nil,
		"input 0 has no tokens":                    {s.with()},
		"input 1 has no sequence":                  {s.with(1), new(tracked).with(1)},
		"inputs 0 and 1 are the same sequence":     {s.with(1), s.with(2)},
		"input 1 is a sequence of another runtime": {s.with(1), foreign.with(1)},
	} {
		_, err := r.tryBegin(inputs...)
		require.EqualError(t, err, message)
	}
	s.check()
}

func TestAShortageReservesAndEvictsNothing(t *testing.T) {
	r := start(t, 6)
	r.fill(count(100, 8)...).Close()
	a, b := r.fill(0), r.fill(1)

	_, err := r.tryBegin(a.with(count(0, 11)...), b.with(count(0, 12)...))
	var shortage *messages.ShortageError
	require.ErrorAs(t, err, &shortage)
	want := messages.ShortageError{Need: 5 * blockBytes, Available: 4 * blockBytes, Budget: 6 * blockBytes}
	require.Equal(t, want, *shortage)
	require.EqualError(t, err,
		"the cache is full: the batch needs 3.8 KiB, and 3.0 KiB of the 4.5 KiB budget can be had")
	r.requireBlocks(2, 2)

	r.step(a.with(count(0, 11)...), b.with(count(0, 11)...))
	r.requireBlocks(6, 0)
}

func TestParallelRunsEachTaskOnceWithItsOwnWorkerIndex(t *testing.T) {
	r := start(t, 16, func(c *actors.Config) { c.Workers = 11 })
	step := r.begin(r.fill(0).with(1))
	running := make([]atomic.Int32, step.Workers())
	for tasks := range 300 {
		runs := make([]int, tasks)
		require.NoError(t, step.Parallel(tasks, func(worker, task int) {
			runs[task] += int(running[worker].Add(1))
			runtime.Gosched()
			running[worker].Add(-1)
		}))
		require.Equal(t, slices.Repeat([]int{1}, tasks), runs)
	}
	require.Positive(t, slices.Max(r.Workers().Tasks()))
}

func TestAFaultInATaskFailsThatStepAlone(t *testing.T) {
	r := start(t, 16)
	s, other := r.fill(0, 1), r.fill(7)
	bystander := r.begin(other.with(8))

	step := r.begin(s.with(count(2, 9)...))
	var contained *messages.PanicError
	require.ErrorAs(t, step.Parallel(50, func(int, int) { panic("boom") }), &contained)
	require.Equal(t, "boom", contained.Value)
	require.ErrorAs(t, step.Commit(), &contained)

	var exited atomic.Bool
	err := r.begin(s.with(2)).Parallel(2, func(worker, _ int) {
		if worker > 0 {
			exited.Store(true)
			runtime.Goexit()
		}
		eventually(t, "an actor has joined", exited.Load)
	})
	require.EqualError(t, err, "a task ended its goroutine")

	for _, tasks := range []int{1, 50} { // The first task is the caller's, whose goroutine ends with it.
		step := r.begin(s.with(2))
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_ = step.Parallel(tasks, func(_, task int) {
				if task == 0 {
					runtime.Goexit()
				}
			})
		}()
		<-ended
		require.EqualError(t, step.Commit(), "a task ended its goroutine")
	}

	r.attend(bystander, other.with(8))
	require.NoError(t, bystander.Commit())
	r.requireBlocks(2, 0)
	s.check()
}

func TestCallsFromWithinATask(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0)
	step := r.begin(s.with(count(1, 9)...))
	var nested, commit error
	require.NoError(t, step.Parallel(1, func(int, int) {
		nested = step.Parallel(1, func(int, int) {})
		commit = step.Commit()
	}))
	require.ErrorIs(t, nested, messages.ErrBusy)
	require.ErrorIs(t, commit, messages.ErrBusy)

	require.ErrorIs(t, step.Parallel(1, func(int, int) { step.Abort() }), messages.ErrClosed)
	r.requireBlocks(1, 0)
}

func TestCancellingAStep(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0)
	ctx, cancel := context.WithCancel(t.Context())
	batch := []actors.Input{{Sequence: s.Sequence, Tokens: count(1, 9)}}
	step, err := r.Begin(ctx, batch)
	require.NoError(t, err)
	r.attend(step, s.with(count(1, 9)...))
	cancel()

	require.ErrorIs(t, step.Commit(), context.Canceled)
	_, err = r.Begin(ctx, batch)
	require.ErrorIs(t, err, context.Canceled)
	r.requireBlocks(1, 0)
	s.check()
}

func TestCancellationEndsAPhaseBetweenTasks(t *testing.T) {
	r := start(t, 16)
	ctx, cancel := context.WithCancel(t.Context())
	step, err := r.Begin(ctx, []actors.Input{{Sequence: r.fill(0).Sequence, Tokens: []int32{1}}})
	require.NoError(t, err)
	var ran atomic.Int64
	require.ErrorIs(t, step.Parallel(1000, func(int, int) { cancel(); ran.Add(1) }), context.Canceled)
	require.LessOrEqual(t, ran.Load(), int64(step.Workers()))
	cancel()
}

func TestAFailureEndsAPhaseInEveryQueue(t *testing.T) {
	const tasks = 100
	r := start(t, 16, func(c *actors.Config) { c.Workers = 11 })
	s := r.fill(0)
	for failing := range tasks {
		var running atomic.Int64
		step := r.begin(s.with(1))
		require.ErrorAs(t, step.Parallel(tasks, func(_, task int) {
			running.Add(1)
			defer running.Add(-1)
			runtime.Gosched()
			if task == failing {
				panic("boom")
			}
		}), new(*messages.PanicError))
		require.Zero(t, running.Load(), "no task outlives its phase")
		step.Abort()
	}
}

func TestTheTasksOfStalledWorkersGoToAnyOther(t *testing.T) {
	const workers, tasks = 9, 200
	r := start(t, 16, func(c *actors.Config) { c.Workers = workers })
	step := r.begin(r.fill(0).with(1))
	var ran atomic.Int64
	rest := make(chan struct{})
	require.NoError(t, step.Parallel(tasks, func(worker, _ int) {
		if count := ran.Add(1); count == tasks {
			close(rest)
		} else if worker != workers-1 {
			<-rest
		}
	}))
}

func TestLeasedBlocksOutliveTheirSequence(t *testing.T) {
	r := start(t, 4, withoutPrefixCache)
	closed, mate := r.fill(count(0, 7)...), r.fill(9)
	inputs := []input{closed.with(7, 8), mate.with(10)}
	step := r.begin(inputs...)
	closed.Close()

	_, err := r.tryBegin(r.openPrompt(messages.Prompt{}).with(0))
	require.ErrorAs(t, err, new(*messages.ShortageError))
	r.attend(step, inputs...)
	require.NoError(t, step.Commit())

	mate.model = mate.model.With([]int32{10})
	r.requireBlocks(1, 0)
	mate.check()
}

func TestPhasesAllocateNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("reporting to the race detector allocates")
	}
	r := start(t, 1024, func(c *actors.Config) { c.Workers = 1 }) // Inviting an actor allocates a message.
	step := r.begin(r.fill(count(0, 600)...).with(0, 1))
	wide := messages.Rows{Data: make([]float32, 64)}
	narrow := messages.Rows{Data: make([]float32, 32)}
	out := messages.Rows{Data: make([]float32, 64)}
	task := func(int, int) {}
	require.Zero(t, testing.AllocsPerRun(20, func() {
		if step.Attend(0, wide, narrow, narrow, out) != nil || step.Parallel(8, task) != nil {
			t.Fail()
		}
	}))
}

func TestNumbersThatAreNotFiniteAreNeverCommitted(t *testing.T) {
	r := start(t, 64)
	s := r.fill(0, 1, 2)
	for refusal, number := range map[string]float32{
		"70000, which is not finite in f16: use the cache type bf16 or f32": 7e4,
		"NaN, which is not finite": float32(math.NaN()),
	} {
		step := r.begin(s.with(3))
		r.attend(step, s.with(3))
		zeros, key := messages.Rows{Data: make([]float32, 16)}, messages.Rows{Data: make([]float32, 16)}
		key.Data[11] = number
		err := step.Attend(1, zeros, key, zeros, messages.Rows{Data: make([]float32, 16)})
		require.EqualError(t, err, "layer 1, input 0: the key of row 0 has the number "+refusal)
		require.ErrorContains(t, step.Commit(), "layer 1 was not computed")
		s.check()
	}
}

func TestStateThatIsNotFiniteIsNeverCommitted(t *testing.T) {
	nan := float32(math.NaN())
	for refusal, c := range map[string]struct {
		precision messages.Precision
		number    float32
	}{
		"layer 0, input 0: tensor 0 of the state after 1 tokens has the number NaN": {messages.Float32, nan},
		"not finite in f16: use a wider Precision":                                  {messages.Float16, 1e5},
	} {
		r := start(t, 64, func(config *actors.Config) {
			config.Layers = []messages.Layer{{State: []messages.Tensor{{Shape: []int{5}, Precision: c.precision}}}}
		})
		step := r.begin(r.openPrompt(messages.Prompt{}).with(1))
		require.NoError(t, step.Recur(0, 1, func(_, _ int, s *messages.State) {
			copy(s.Kept[0].Tensors[0], []float32{0, 0, c.number, 0, 0})
		}))
		require.ErrorContains(t, step.Commit(), refusal)
		r.requireBlocks(0, 0)
	}
}

func TestLargeStatesAreCheckedAndStoredToTheirEnds(t *testing.T) {
	const numbers = 40_000 // for several tasks
	r := start(t, 0, func(c *actors.Config) {
		c.Memory, c.Workers = 16<<20, 3
		c.Layers = []messages.Layer{{State: []messages.Tensor{
			{Shape: []int{numbers}, Precision: messages.Float16}, {Shape: []int{5}},
		}}}
	})
	s, want := r.openPrompt(messages.Prompt{}), make([]float32, numbers)
	for i := range want {
		want[i] = float32(i % 2039)
	}
	var old []float32
	commit := func(spoil func(large, small []float32)) error {
		step := r.begin(s.with(1))
		require.NoError(t, step.Recur(0, 1, func(_, _ int, state *messages.State) {
			old = slices.Clone(state.Old[0])
			tensors := state.Kept[0].Tensors
			copy(tensors[0], want)
			clear(tensors[1])
			spoil(tensors[0], tensors[1])
		}))
		return step.Commit()
	}
	require.NoError(t, commit(func(_, _ []float32) {}))
	require.ErrorContains(t, commit(func(large, _ []float32) { large[numbers-2] = 1e5 }), "the number 100000,")
	require.True(t, slices.Equal(want, old))
	require.ErrorContains(t, commit(func(large, small []float32) {
		large[numbers/2], large[numbers-2], small[2] = 2e5, 1e5, float32(math.NaN())
	}), "the number 200000,", "the first of several")
}
