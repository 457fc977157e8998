package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
)

// ModelOptions select the cases of Model: every combination of a depth, a number of sequences, and
// a nonzero length of prefill or decode.
type ModelOptions struct {
	Options
	// These are as in llm.Config.
	Model        string
	Quantize     string
	BF16Products bool
	Progress     func(file string, done, total int64)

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
	// weight, key and value once a step, or by the peaks of float32 and 8-bit multiply-adds.
	Limit       float64 `json:"limit"`
	Bandwidth   float64 `json:"bandwidth_gb_per_second"`
	Peak        float64 `json:"peak_gflop_per_second"`
	IntegerPeak float64 `json:"integer_peak_gop_per_second"`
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
func Model(ctx context.Context, options ModelOptions, report func(ModelResult) error) error {
	return eachCase(ctx, options, func(r *modelRig, c ModelCase, bases []*actors.Sequence) error {
		result, err := r.measure(c, bases)
		if err != nil {
			return err
		}
		return report(result)
	})
}

// measure runs a case after a run to warm up.
func (r *modelRig) measure(c ModelCase, bases []*actors.Sequence) (ModelResult, error) {
	result := ModelResult{ModelCase: c, Type: r.Type, Kernels: r.kernels.Tier()}
	once := func(tokens int) (float64, error) {
		took, err := r.run(r.ctx, c.Phase, bases, tokens)
		return float64(tokens*c.Sequences) / took.Seconds(), err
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
