package main

import (
	"encoding/json"
	"fmt"

	"github.com/quire/quire/internal/bench"
)

type benchCommand struct {
	Attention benchAttentionCommand `cmd:"" help:"Measure decode against memory bandwidth, and prefill against the FMA peak."`
	Serve     benchServeCommand     `cmd:"" help:"Measure the throughput and latency of any OpenAI-compatible server."`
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

type benchServeCommand struct {
	URL          string `arg:"" help:"The server's base URL, with or without /v1."`
	APIKey       string `name:"api-key" placeholder:"KEY" help:"Its key."`
	Name         string `placeholder:"NAME" help:"The model to ask for (default: the first in /v1/models)."`
	Clients      count  `default:"8" placeholder:"N" help:"Requests at once (default ${default})."`
	Turns        count  `default:"4" placeholder:"N" help:"Requests of each client, one after another (default ${default})."`
	SystemWords  count  `default:"1000" placeholder:"N" help:"Length of the shared system prompt (default ${default})."`
	MessageWords count  `default:"50" placeholder:"N" help:"Length of a user's message (default ${default})."`
	MaxTokens    count  `default:"64" placeholder:"N" help:"Length of an answer (default ${default})."`
	JSON         bool   `name:"json" help:"Print one JSON object per load."`
}

func (b *benchServeCommand) Run(c *console) error {
	options := bench.ServeOptions{
		URL: b.URL, APIKey: b.APIKey, Model: b.Name, Clients: int(b.Clients), Turns: int(b.Turns),
		SystemWords: int(b.SystemWords), MessageWords: int(b.MessageWords), MaxTokens: int(b.MaxTokens),
	}
	return bench.Serve(c.ctx, options, func(r bench.Load) (err error) {
		if b.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		_, err = fmt.Fprint(c.out, r)
		return err
	})
}
