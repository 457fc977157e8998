package executor

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestQueuesDealOutEveryTaskOnce(t *testing.T) {
	for workers := 1; workers <= 13; workers++ {
		for tasks := range 40 {
			dealt, queues := []int{}, newQueues(workers)
			for i := range queues {
				for n := range queues[i].share(tasks) {
					dealt = append(dealt, queues[i].task(n))
					require.Equal(t, i, queues[i].task(n)%workers/queueWorkers)
				}
			}
			slices.Sort(dealt)
			require.Len(t, slices.Compact(slices.Clone(dealt)), tasks)
			require.Len(t, dealt, tasks)
			require.True(t, tasks == 0 || dealt[tasks-1] == tasks-1)
		}
	}
}

func TestReplay(t *testing.T) {
	even := func(tasks int) []time.Duration { return slices.Repeat([]time.Duration{100}, tasks) }
	replay := func(workers int, hop time.Duration, phases ...[]time.Duration) time.Duration {
		return (&Trace{phases: phases, workers: workers}).Replay(hop)
	}
	require.EqualValues(t, 1700, replay(1, 9, even(17)), "one worker claims nothing")
	require.EqualValues(t, 100, replay(8, 9, even(1), even(0)), "nor does a lone task go to anyone")
	require.EqualValues(t, 200+300, replay(8, 0, even(16), even(17)))
	require.EqualValues(t, 1000, replay(2, 0, append([]time.Duration{1000}, even(10)...)))
	require.EqualValues(t, 1500, replay(2, 0, append(even(10), 1000)), "a long task that starts last")

	late := append(slices.Repeat([]time.Duration{500}, 4), even(20)...)
	require.EqualValues(t, 500, replay(8, 0, late), "the other queue's workers take over")
	// The queue is filled at 1. The second worker has its line after the first has claimed and struck off.
	require.EqualValues(t, 1+2+1+100+1+1, replay(2, 1, even(2)))
}

func TestKeepShorter(t *testing.T) {
	trace := &Trace{phases: [][]time.Duration{{5, 1}, {7}}}
	require.True(t, trace.KeepShorter(&Trace{phases: [][]time.Duration{{2, 3}, {9}}}))
	require.Equal(t, [][]time.Duration{{2, 1}, {7}}, trace.phases)
	require.False(t, trace.KeepShorter(&Trace{phases: [][]time.Duration{{2}, {9}}}))
}
