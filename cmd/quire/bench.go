package main

import (
	"encoding/json"
	"fmt"

	"github.com/quire/quire/internal/bench"
)

type benchCommand struct {
	Attention benchAttentionCommand `cmd:"" help:"Measure decode against memory bandwidth, and prefill against the FMA peak."`
}

type benchAttentionCommand struct {
	JSON    bool         `name:"json" help:"Print one JSON object per line."`
	Runtime runtimeFlags `embed:""`
}

func (b *benchAttentionCommand) Run(c *console) error {
	options := bench.Options{
		Type: b.Runtime.KVType, Kernels: b.Runtime.Kernels, BlockSize: int(b.Runtime.BlockSize), Workers: int(b.Runtime.Workers),
	}
	var results []bench.Result
	err := bench.Attention(c.ctx, options, func(r bench.Result) (err error) {
		if results = append(results, r); b.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		_, err = fmt.Fprintf(c.out, "%-42s %8.3f ms a layer %7.1f of %7.1f %-7s  share %.2f\n",
			r.Name, r.Milliseconds, r.Rate, r.Limit, r.Unit, r.Share)
		return err
	})
	if err != nil || b.JSON {
		return err
	}
	_, err = fmt.Fprintf(c.out, "geometric mean of the shares: decode %.2f, prefill %.2f (%s kernels, %d workers)\n",
		bench.MeanShare(results, "decode"), bench.MeanShare(results, "prefill"), results[0].Kernels, results[0].Workers)
	return err
}
