package bench

import (
	"context"
	"errors"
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
	return eachCase(ctx, options, func(r *modelRig, c ModelCase, bases []*actors.Sequence) error {
		recordings, err := r.record(c, bases, slices.Concat([]int{1}, workers))
		if err != nil {
			return err
		}
		alone := recordings[0].replay()
		for i, count := range workers {
			many := recordings[1+i]
			took := many.replay()
			err := report(CoresResult{
				ModelCase: c, Workers: count, Rate: float64(c.Tokens*c.Sequences) / took, Phases: many.trace.Phases(),
				Efficiency: alone / took / float64(count), Serial: many.serial.Seconds() / took,
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// recording is the shortest time of each task of a case, and of all that lies between its phases.
type recording struct {
	trace  *executor.Trace
	serial time.Duration
}

// replay returns the case's seconds.
func (r recording) replay() float64 { return (r.serial + r.trace.Replay(hop)).Seconds() }

// record runs a case on the same tokens several times. The numbers of workers take turns, so that a noisy
// machine slows all alike.
func (r *modelRig) record(c ModelCase, bases []*actors.Sequence, workers []int) ([]recording, error) {
	recordings := make([]recording, len(workers))
	for range 1 + r.Repeats {
		for i, count := range workers {
			trace, best := executor.NewTrace(count), &recordings[i]
			r.rng = rand.New(rand.NewPCG(4, 4))
			took, err := r.run(executor.WithTrace(r.ctx, trace), c.Phase, bases, c.Tokens)
			if err != nil {
				return nil, err
			}
			serial := took - trace.Elapsed()
			if best.trace == nil {
				*best = recording{trace, serial}
			} else if same := best.trace.KeepShorter(trace); !same {
				return nil, errors.New("two runs on the same tokens had different tasks")
			}
			best.serial = min(best.serial, serial)
		}
	}
	return recordings, nil
}
