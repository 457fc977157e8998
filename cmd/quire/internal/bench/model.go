package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// ModelOptions select the cases of Model: every combination of a depth, a number of sequences, and
// a nonzero length of prefill or decode.
type ModelOptions struct {
	Options
	// These are as in llm.Config.
	Model    string
	Quantize string
	Progress func(file string, done, total int64)

	Depths, Sequences, Prefill, Decode []int
	Shared                             bool // the sequences have their first Depth tokens in common

	BatchTokens, Repeats int
}

// ModelCase is one thing to time.
type ModelCase struct {
	Phase     string `json:"phase"`  // prefill or decode
	Tokens    int    `json:"tokens"` // of each sequence
	Depth     int    `json:"depth"`  // tokens already cached in each sequence
	Sequences int    `json:"sequences"`
	Shared    bool   `json:"shared"`
}

// ModelResult is a case's speed, in tokens a second over all its sequences.
type ModelResult struct {
	ModelCase
	Rate    float64   `json:"tokens_per_second"` // the median
	Samples []float64 `json:"samples"`
	// Limit is the machine's highest possible rate. It is bound by the bandwidth to read each
	// weight, key and value once a step, or by the float32 FMA peak.
	Limit     float64 `json:"limit"`
	Bandwidth float64 `json:"bandwidth_gb_per_second"`
	Peak      float64 `json:"peak_gflop_per_second"`
	// Resident is the peak of resident memory since the last case, in bytes, on Linux. It leaves out the probes.
	Resident int64 `json:"peak_bytes,omitempty"`

	Type    asm.Type `json:"kv_type"`
	Kernels asm.Tier `json:"kernels"`
	Workers int      `json:"workers"`
}

func (o *ModelOptions) check() error {
	counts := slices.Concat(o.Depths, o.Prefill, o.Decode)
	switch {
	case len(o.Depths) == 0 || len(o.Sequences) == 0 || slices.Max(slices.Concat(o.Prefill, o.Decode, []int{0})) == 0:
		return errors.New("there is nothing to measure")
	case slices.Min(counts) < 0 || slices.Max(counts) > 1<<20:
		return fmt.Errorf("depths and lengths must be 0 to %d", 1<<20)
	case slices.Min(o.Sequences) < 1 || slices.Max(o.Sequences) > 4096:
		return errors.New("the number of sequences must be 1 to 4096")
	case o.BatchTokens < 1 || o.Repeats < 1:
		return errors.New("a batch needs a token, and a case a run")
	}
	return nil
}

// Model times a model's steps on random tokens, without sampling or a prefix
// cache, and reports each case as it ends.
func Model(ctx context.Context, options ModelOptions, report func(ModelResult) error) (err error) {
	if err := options.check(); err != nil {
		return err
	}
	r := modelRig{ModelOptions: options, ctx: ctx, rng: rand.New(rand.NewPCG(3, 3))}
	r.kernels, err = asm.Select(options.Kernels)
	if err != nil {
		return err
	}
	path, err := llm.Locate(ctx, options.Model, options.Progress)
	if err != nil {
		return err
	}
	r.model, err = model.Options{Kernels: options.Kernels, Quantize: options.Quantize}.Load(ctx, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.model.Close()) }()
	if r.model.Task != llm.Generation {
		return fmt.Errorf("%s is for %s, not for generation", options.Model, r.model.Task)
	}
	longest := slices.Max(options.Depths) + slices.Max(slices.Concat(options.Prefill, options.Decode))
	if slices.ContainsFunc(r.model.Layers, func(l messages.Layer) bool { return l.RoPE != nil }) {
		r.model.Context = max(r.model.Context, longest) // Exceeding it harms only the answers, not the speed.
	}
	r.rt, err = actors.Start(actors.Config{
		Layers: r.model.Layers, Memory: max(vmem.Limit()-r.model.WeightBytes, 0) / 2, NoPrefixCache: true,
		Type: options.Type, BlockSize: options.BlockSize, Workers: options.Workers, Kernels: options.Kernels,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.rt.Close()) }()

	for _, depth := range options.Depths {
		for _, sequences := range options.Sequences {
			c := ModelCase{Depth: depth, Sequences: sequences, Shared: options.Shared}
			if err := r.measureAt(c, report); err != nil {
				return err
			}
		}
	}
	return nil
}

// modelRig is what all cases of Model run on.
type modelRig struct {
	ModelOptions
	ctx     context.Context
	kernels asm.Kernels
	model   *model.Model
	rt      *actors.Runtime
	rng     *rand.Rand
	work    model.Work // since it was last reset
}

// measureAt fills sequences to a depth once, for all the cases that start there.
func (r *modelRig) measureAt(c ModelCase, report func(ModelResult) error) error {
	var bases []*actors.Sequence
	defer func() { closeAll(bases) }()
	for len(bases) < c.Sequences {
		open := func() (*actors.Sequence, error) { return r.rt.Open(r.ctx, messages.Prompt{}) }
		if c.Shared && len(bases) > 0 {
			open = func() (*actors.Sequence, error) { return bases[0].Fork(r.ctx) }
		}
		s, err := open()
		if err != nil {
			return err
		}
		bases = append(bases, s)
		if !c.Shared || len(bases) == 1 {
			if err := r.prefill([]*actors.Sequence{s}, c.Depth); err != nil {
				return err
			}
		}
	}
	for i, tokens := range slices.Concat(r.Prefill, r.Decode) {
		run := r.prefill
		c.Phase = "prefill"
		c.Tokens = tokens
		if i >= len(r.Prefill) {
			c.Phase = "decode"
			run = r.decode
		}
		if tokens == 0 {
			continue
		}
		result, err := r.measure(c, bases, run)
		if err == nil {
			err = report(result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// measure runs a case on forks of the bases, after a run to warm up.
func (r *modelRig) measure(
	c ModelCase, bases []*actors.Sequence, run func([]*actors.Sequence, int) error,
) (ModelResult, error) {
	result := ModelResult{ModelCase: c, Type: r.Type, Kernels: r.kernels.Tier()}
	once := func(tokens int) (float64, error) {
		var forks []*actors.Sequence
		defer func() { closeAll(forks) }()
		for _, base := range bases {
			fork, err := base.Fork(r.ctx)
			if err != nil {
				return 0, err
			}
			forks = append(forks, fork)
		}
		r.work = model.Work{}
		return rate(float64(tokens*c.Sequences), func() error { return run(forks, tokens) })
	}
	warmUp := min(c.Tokens, r.BatchTokens)
	if c.Phase == "decode" {
		warmUp = 1
	}
	if _, err := once(warmUp); err != nil {
		return result, err
	}
	for range r.Repeats {
		sample, err := once(c.Tokens)
		if err != nil {
			return result, err
		}
		result.Samples = append(result.Samples, sample)
	}
	result.Rate = median(slices.Clone(result.Samples))
	result.Resident = peakResident()
	defer forgetPeakResident()
	return result, r.setLimit(&result)
}

func closeAll(sequences []*actors.Sequence) {
	for _, s := range sequences {
		s.Close()
	}
}
