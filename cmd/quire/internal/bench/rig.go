package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// modelRig is what all cases of a model run on.
type modelRig struct {
	ModelOptions
	ctx     context.Context
	kernels asm.Kernels
	model   *model.Model
	rt      *actors.Runtime
	rng     *rand.Rand
	work    model.Work // of the last run
}

// visitor takes a case, and sequences that are filled to its depth.
type visitor func(r *modelRig, c ModelCase, bases []*actors.Sequence) error

// eachCase loads the model and visits its cases.
func eachCase(ctx context.Context, options ModelOptions, visit visitor) (err error) {
	loading := model.Options{Kernels: options.Kernels, Quantize: options.Quantize, BF16Products: options.BF16Products}
	if err := cmp.Or(options.check(), loading.Check()); err != nil {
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
	r.model, err = loading.Load(ctx, path)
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
	return r.visitAll(visit)
}

func (r *modelRig) visitAll(visit visitor) (err error) {
	r.rt, err = actors.Start(actors.Config{
		Layers: r.model.Layers, Memory: max(vmem.Limit()-r.model.WeightBytes, 0) / 2, NoPrefixCache: true,
		Type: r.Type, BlockSize: r.BlockSize, Workers: r.Workers, Kernels: r.Kernels,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.rt.Close()) }()
	for _, depth := range r.Depths {
		for _, sequences := range r.Sequences {
			if err := r.visitAt(ModelCase{Depth: depth, Sequences: sequences, Shared: r.Shared}, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// visitAt fills sequences to a depth once, for all the cases that start there.
func (r *modelRig) visitAt(c ModelCase, visit visitor) error {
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
			if err := r.prefill(r.ctx, []*actors.Sequence{s}, c.Depth); err != nil {
				return err
			}
		}
	}
	for i, tokens := range slices.Concat(r.Prefill, r.Decode) {
		c.Phase, c.Tokens = "prefill", tokens
		if i >= len(r.Prefill) {
			c.Phase = "decode"
		}
		if tokens == 0 {
			continue
		}
		if err := visit(r, c, bases); err != nil {
			return err
		}
	}
	return nil
}

// run times a phase on forks of the bases.
func (r *modelRig) run(ctx context.Context, phase string, bases []*actors.Sequence, tokens int) (time.Duration, error) {
	var forks []*actors.Sequence
	defer func() { closeAll(forks) }()
	for _, base := range bases {
		fork, err := base.Fork(ctx)
		if err != nil {
			return 0, err
		}
		forks = append(forks, fork)
	}
	grow := r.prefill
	if phase == "decode" {
		grow = r.decode
	}
	r.work = model.Work{}
	start := time.Now()
	err := grow(ctx, forks, tokens)
	return time.Since(start), err
}

func closeAll(sequences []*actors.Sequence) {
	for _, s := range sequences {
		s.Close()
	}
}
