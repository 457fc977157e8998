package main

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/cmd/quire/internal/op"
	"github.com/quire/quire/internal/interrupt"
)

type opCommand struct {
	In        string   `arg:"" help:"A safetensors file of inputs, under OpenVINO's names: query, key, value, key_cache, value_cache, past_lens and so on."`
	Out       string   `arg:"" help:"The safetensors file to write: output, scores, diversity, key_cache and value_cache."`
	Reference bool     `help:"Compute in float64, without the kernels."`
	Kernels   asm.Tier `placeholder:"TIER" help:"Force kernels: auto (default), go, avx2, avx512 or neon."`
}

func (o *opCommand) Run(c *console) error {
	kernels, err := asm.Select(o.Kernels)
	if err != nil {
		return err
	}
	call, err := op.Read(o.In)
	if err != nil {
		return err
	}
	outputs, err := interrupt.Do(c.ctx, func() (*attention.Outputs, error) {
		if o.Reference {
			return attention.Reference(call)
		}
		return attention.NewOperator(kernels).Run(call, nil)
	})
	if err != nil {
		return err
	}
	return op.Write(o.Out, call, outputs)
}
