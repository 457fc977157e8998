package bench

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/executor"
)

// hop is the time that the model allows a cache line from core to core. Servers take 50 to 250 ns.
const hop = 150 * time.Nanosecond

// CoresResult is a model of a case on some number of cores. It is no measurement of that many.
type CoresResult struct {
	ModelCase
	Workers int     `json:"workers"`
	Rate    float64 `json:"tokens_per_second"`
	// Efficiency is the share of the workers' time that goes into what one worker would do alone.
	Efficiency float64 `json:"efficiency"`
	// Serial is the share of the time that lies between phases.
	Serial float64 `json:"serial"`
	Phases int     `json:"phases"`
}

// Cores models the cases on many cores. It has each step planned for that many workers, times its tasks one after
// another, and replays them. So it sees serial work, uneven tasks, the cost of cutting finer and of claiming tasks.
// It does not see limits of memory bandwidth, or of caches that cores share.
func Cores(ctx context.Context, options ModelOptions, workers []int, report func(CoresResult) error) error {
	if len(workers) == 0 || slices.Min(workers) < 1 || slices.Max(workers) > 1024 {
		return errors.New("the number of cores must be 1 to 1024")
	}
	return withModel(ctx, options, func(r *modelRig) error {
		alone := map[ModelCase]time.Duration{}
		for i, count := range slices.Concat([]int{1}, workers) {
			err := r.eachCase(count, func(c ModelCase, bases []*actors.Sequence) error {
				trace, serial, err := r.trace(c, bases)
				if i == 0 && err == nil {
					alone[c] = serial + trace.Work()
				}
				if i == 0 || err != nil {
					return err
				}
				took := (serial + trace.Replay(hop)).Seconds()
				return report(CoresResult{
					ModelCase: c, Workers: count, Rate: float64(c.Tokens*c.Sequences) / took, Phases: trace.Phases(),
					Efficiency: alone[c].Seconds() / took / float64(count), Serial: serial.Seconds() / took,
				})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// trace runs a case on the same tokens several times. It returns the shortest time of each task, and of
// all that lies between phases.
func (r *modelRig) trace(c ModelCase, bases []*actors.Sequence) (*executor.Trace, time.Duration, error) {
	var shortest *executor.Trace
	serial := time.Duration(math.MaxInt64)
	for range 1 + r.Repeats {
		trace := new(executor.Trace)
		r.rng = rand.New(rand.NewPCG(4, 4))
		took, err := r.run(executor.WithTrace(r.ctx, trace), c.Phase, bases, c.Tokens)
		if err != nil {
			return nil, 0, err
		}
		serial = min(serial, took-trace.Elapsed())
		if shortest == nil {
			shortest = trace
		} else if same := shortest.KeepShorter(trace); !same {
			return nil, 0, errors.New("two runs on the same tokens had different tasks")
		}
	}
	return shortest, serial, nil
}
