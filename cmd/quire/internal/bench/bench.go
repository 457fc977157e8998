// Package bench measures Quire beside the limits of the machine that it runs on.
package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/messages"
)

// Options are the runtime's settings that affect attention.
type Options struct {
	Type      asm.Type
	Kernels   asm.Tier
	BlockSize int
	Workers   int
}

// withWorkers calls use with a step of an otherwise idle runtime, through which it can run the workers.
func withWorkers(ctx context.Context, options Options, use func(*actors.Step) error) (err error) {
	rt, err := actors.Start(actors.Config{
		Layers: []messages.Layer{{Heads: 1, KeyDim: 1}}, Memory: 1 << 20,
		Type: options.Type, BlockSize: options.BlockSize, Workers: options.Workers,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close()) }()
	sequence, err := rt.Open(ctx, messages.Prompt{})
	if err != nil {
		return err
	}
	step, err := rt.Begin(ctx, []actors.Input{{Sequence: sequence, Tokens: []int32{0}}})
	if err != nil {
		return err
	}
	defer step.Abort()
	return use(step)
}

// withMemory provides memory like the cache's: outside the heap, in huge pages.
func withMemory(size int, use func([]byte) error) (err error) {
	region, err := vmem.Reserve(size, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, region.Release()) }()
	memory, err := region.Use(0, size)
	if err != nil {
		return err
	}
	return use(memory)
}

func rate(amount float64, run func() error) (float64, error) {
	start := time.Now()
	err := run()
	return amount / time.Since(start).Seconds(), err
}

func median(x []float64) float64 {
	slices.Sort(x)
	return (x[(len(x)-1)/2] + x[len(x)/2]) / 2
}
