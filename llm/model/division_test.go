package model

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestTasksCoverEveryPieceOnceAndRoundsAreEven(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		m := &asm.Matrix{Coding: asm.Symmetric4, In: 32 << rng.IntN(6), Out: 1 + rng.IntN(1<<rng.IntN(13))}
		m.Data = make([]byte, m.Bytes())
		bands := make([]band, 1+rng.IntN(1<<rng.IntN(6)))
		for i := range bands {
			bands[i] = band{projection: new(project(linear{weights: m})), rows: 1 + rng.IntN(maxBandRows)}
		}
		var d division
		tasks, next := d.divide(bands, bands[0].halves(), 1+rng.IntN(64)), 0
		costs, dearest := make([]int, d.workers), 0 // by worker, if each takes its own tasks
		for task := range tasks {
			first, end := d.piecesOf(task)
			require.True(t, first == next && end >= first, "task %d has %d to %d, after %d", task, first, end, next)
			for next = first; next < end; next++ {
				cost := d.before[next/d.halves+1] - d.before[next/d.halves]
				costs[task%d.workers] += cost
				dearest = max(dearest, cost)
			}
		}
		require.Equal(t, len(bands)*d.halves, next)
		for _, cost := range costs {
			require.InDelta(t, d.total()/d.workers, cost, float64(3*dearest*tasks/d.workers))
		}
	}
}
