// Package bench measures Quire beside the limits of the machine that it runs on.
package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/messages"
)

// Options are the runtime's settings that bear on attention.
type Options struct {
	Type      asm.Type
	Kernels   asm.Tier
	BlockSize int
	Workers   int
}

// Result is the medians of one case's rounds.
type Result struct {
	Name         string   `json:"name"`
	Share        float64  `json:"share"` // of the limit, which is probed in the same round
	Rate         float64  `json:"rate"`
	Limit        float64  `json:"limit"`
	Unit         string   `json:"unit"` // of Rate and Limit
	Milliseconds float64  `json:"ms_per_layer"`
	Layers       int      `json:"layers"` // whose caches take turns
	Rounds       int      `json:"rounds"`
	Kernels      asm.Tier `json:"kernels"`
	Workers      int      `json:"workers"`
}

// Attention measures decode against streaming bandwidth and prefill and a shared
// prefix against the FMA peak. It runs the cases whose names have a prefix, and
// reports each as it ends.
func Attention(ctx context.Context, options Options, prefix string, report func(Result) error) error {
	cases := slices.DeleteFunc(standardCases(options), func(w workload) bool { return !strings.HasPrefix(w.name(), prefix) })
	if len(cases) == 0 {
		return fmt.Errorf("no case begins with %q: try decode, prefill or shared", prefix)
	}
	return measureAll(ctx, options, cases, 2500*time.Millisecond, report)
}

// MeanShare returns the geometric mean of the shares whose names have a prefix, or NaN if none has.
func MeanShare(results []Result, prefix string) float64 {
	product, n := 1.0, 0.0
	for _, r := range results {
		if strings.HasPrefix(r.Name, prefix) {
			product, n = product*r.Share, n+1
		}
	}
	if n == 0 {
		return math.NaN()
	}
	return math.Pow(product, 1/n)
}

// rig is what all cases run on.
type rig struct {
	workers  attention.Workers
	kernels  asm.Kernels
	operator *attention.Operator
	memory   []byte
}

func measureAll(ctx context.Context, options Options, cases []workload, each time.Duration, report func(Result) error) error {
	return onRig(ctx, options, cases, func(r *rig, w workload) error {
		result, err := r.measure(w, each)
		if err != nil {
			return err
		}
		return report(result)
	})
}

// withWorkers borrows the attention actors of a runtime that does nothing else.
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

// withMemory lends memory like the cache's: outside the heap, in huge pages.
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

// onRig sets up a rig with room for every case, and runs each on it. The cache
// is laid out here, as filling a gigabyte by real prefill would take minutes.
func onRig(ctx context.Context, options Options, cases []workload, run func(*rig, workload) error) error {
	kernels, err := asm.Select(options.Kernels)
	if err != nil {
		return err
	}
	size := 0
	for _, w := range cases {
		size = max(size, w.bytes())
	}
	return withWorkers(ctx, options, func(step *actors.Step) error {
		return withMemory(size, func(memory []byte) error {
			r := rig{workers: step, kernels: kernels, operator: attention.NewOperator(kernels), memory: memory}
			r.fill(options.Type)
			for _, w := range cases {
				if err := run(&r, w); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// fill makes every slot of any layout a normal random number. Under q8 any four
// bytes may be a scale, so it gets floats, which make good codes too.
func (r *rig) fill(typ asm.Type) {
	if !typ.IsFloat() {
		typ = asm.F32
	}
	pattern := make([]byte, 1<<18*typ.Size())
	r.kernels.Narrow(pattern, normal(rand.New(rand.NewPCG(1, 1)), 1<<18), typ)
	for at := 0; at < len(r.memory); at += len(pattern) {
		copy(r.memory[at:], pattern)
	}
}

// measure takes turns between the probe and the workload, so that a noisy
// machine slows both alike.
func (r *rig) measure(w workload, duration time.Duration) (Result, error) {
	call, probes := w.call(r.memory), probesFor(r.kernels.Tier())
	unit, perLayer, probe := "GFLOP/s", w.flops(), func() (float64, error) { return probes.peak(r.workers) }
	if w.decodes() && !w.shared {
		unit, perLayer, probe = "GB/s", w.bytesRead(), func() (float64, error) { return probes.bandwidth(r.workers, r.memory) }
	}
	allLayers := func() error { return r.attend(w, call) }

	var shares, rates, limits []float64
	for start := time.Now(); len(rates) == 0 || time.Since(start) < duration; {
		limit, err := probe()
		if err != nil {
			return Result{}, err
		}
		achieved, err := rate(perLayer*float64(w.layers), allLayers)
		if err != nil {
			return Result{}, err
		}
		shares, rates, limits = append(shares, achieved/limit), append(rates, achieved), append(limits, limit)
	}
	return Result{
		Name: w.name(), Share: median(shares), Rate: median(rates) / 1e9, Limit: median(limits) / 1e9, Unit: unit,
		Milliseconds: 1e3 * perLayer / median(rates), Layers: w.layers, Rounds: len(rates),
		Kernels: r.kernels.Tier(), Workers: r.workers.Workers(),
	}, nil
}

// attend runs a workload's call in all its layers.
func (r *rig) attend(w workload, call *attention.Call) error {
	for layer := range w.layers {
		call.Offset = layer * call.BlockBytes()
		if err := r.operator.Attend(call, r.workers); err != nil {
			return err
		}
	}
	return nil
}

func median(x []float64) float64 {
	slices.Sort(x)
	return (x[(len(x)-1)/2] + x[len(x)/2]) / 2
}
