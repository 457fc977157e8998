package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

// Result holds the medians over one case's rounds.
type Result struct {
	Name  string  `json:"name"`
	Share float64 `json:"share"` // of the limit, which is probed in the same round
	Rate  float64 `json:"rate"`
	Limit float64 `json:"limit"`
	// Cached is the rate of a decode whose blocks stay in the processor's caches: that of its arithmetic alone.
	Cached       float64  `json:"cached_rate,omitempty"`
	Unit         string   `json:"unit"` // of the rates and Limit
	Milliseconds float64  `json:"ms_per_layer"`
	Layers       int      `json:"layers"` // attended one after another, so that each cache is cold
	Rounds       int      `json:"rounds"`
	Kernels      asm.Tier `json:"kernels"`
	Workers      int      `json:"workers"`
}

// Attention measures decode against the memory bandwidth, and measures prefill and shared prefixes against the FMA
// peak. It runs the cases whose names start with prefix, and reports each as it ends.
func Attention(ctx context.Context, options Options, prefix string, report func(Result) error) error {
	unwanted := func(w workload) bool { return !strings.HasPrefix(w.name(), prefix) }
	cases := slices.DeleteFunc(standardCases(options), unwanted)
	if len(cases) == 0 {
		return fmt.Errorf("no case begins with %q: try decode, prefill, shared or rows", prefix)
	}
	return measureAll(ctx, options, cases, 2500*time.Millisecond, report)
}

// MeanShare returns the geometric mean of the shares whose names start with prefix, or NaN if none does.
func MeanShare(results []Result, prefix string) float64 {
	product := 1.0
	n := 0.0
	for _, r := range results {
		if strings.HasPrefix(r.Name, prefix) {
			product *= r.Share
			n++
		}
	}
	if n == 0 {
		return math.NaN()
	}
	return math.Pow(product, 1/n)
}

// attentionRig is what all cases of Attention run on.
type attentionRig struct {
	workers  attention.Workers
	kernels  asm.Kernels
	operator *attention.Operator
	memory   []byte
}

func measureAll(
	ctx context.Context, options Options, cases []workload, each time.Duration, report func(Result) error,
) error {
	return onRig(ctx, options, cases, func(r *attentionRig, w workload) error {
		result, err := r.measure(w, each)
		if err != nil {
			return err
		}
		return report(result)
	})
}

// onRig sets up a rig with room for every case, and runs each on it. The cache
// is laid out here, as filling a gigabyte by real prefill would take minutes.
func onRig(ctx context.Context, options Options, cases []workload, run func(*attentionRig, workload) error) error {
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
			r := attentionRig{workers: step, kernels: kernels, operator: attention.NewOperator(kernels), memory: memory}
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

// fill writes normally distributed numbers to the whole cache. Under q8 any four bytes may be a
// scale, so it writes floats, whose bytes are valid codes too.
func (r *attentionRig) fill(typ asm.Type) {
	if !typ.IsFloat() {
		typ = asm.F32
	}
	pattern := make([]byte, 1<<18*typ.Size())
	r.kernels.Narrow(pattern, normal(rand.New(rand.NewPCG(1, 1)), 1<<18), typ)
	for at := 0; at < len(r.memory); at += len(pattern) {
		copy(r.memory[at:], pattern)
	}
}

// measure alternates between the probe and the workload, so that a noisy
// machine slows both alike.
func (r *attentionRig) measure(w workload, duration time.Duration) (Result, error) {
	call := w.call(r.memory)
	probes := probesFor(r.kernels.Tier())
	unit := "GFLOP/s"
	perLayer := w.flops()
	probe := func() (float64, error) { return probes.floats.peak(r.workers) }
	if w.streams() {
		unit = "GB/s"
		perLayer = w.bytesRead()
		probe = func() (float64, error) { return probes.bandwidth(r.workers, r.memory) }
	}
	allLayers := func() error { return r.attend(w, call) }

	cachedCall := w.cachedCall(r.memory)
	onCached := func() error { return r.operator.Attend(cachedCall, r.workers) }

	var shares, rates, limits, cached []float64
	for start := time.Now(); len(rates) == 0 || time.Since(start) < duration; {
		limit, err := probe()
		if err != nil {
			return Result{}, err
		}
		achieved, err := rate(perLayer*float64(w.layers), allLayers)
		onlyArithmetic := 0.0
		for i := 0; i < 2 && w.streams() && err == nil; i++ { // The first call fills the caches.
			onlyArithmetic, err = rate(perLayer, onCached)
		}
		if err != nil {
			return Result{}, err
		}
		cached = append(cached, onlyArithmetic)
		shares = append(shares, achieved/limit)
		rates = append(rates, achieved)
		limits = append(limits, limit)
	}
	return Result{
		Name: w.name(), Share: median(shares), Rate: median(rates) / 1e9, Limit: median(limits) / 1e9, Unit: unit,
		Milliseconds: 1e3 * perLayer / median(rates), Layers: w.layers, Rounds: len(rates),
		Cached: median(cached) / 1e9, Kernels: r.kernels.Tier(), Workers: r.workers.Workers(),
	}, nil
}

// attend runs a workload's call in all its layers.
func (r *attentionRig) attend(w workload, call *attention.Call) error {
	for layer := range w.layers {
		call.Offset = layer * call.BlockBytes()
		if err := r.operator.Attend(call, r.workers); err != nil {
			return err
		}
	}
	return nil
}
