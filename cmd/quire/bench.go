package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quire/quire/cmd/quire/internal/bench"
)

type benchCommand struct {
	Attention benchAttentionCommand `cmd:"" help:"Measure decode against memory bandwidth, and prefill against the FMA peak."`
	Model     benchModelCommand     `cmd:"" help:"Measure the prefill and decode of a model, at depths and for numbers of sequences."`
	Cores     benchCoresCommand     `cmd:"" help:"Model the same cases on many cores, from the times of their tasks on one."`
	Serve     benchServeCommand     `cmd:"" help:"Measure the throughput and latency of any OpenAI-compatible server."`
	Trace     benchTraceCommand     `cmd:"" help:"Replay a trace on a cluster, real or simulated, beside other ways to route."`
	Cluster   benchClusterCommand   `cmd:"" help:"Measure what a cluster adds to a request, how soon streams resume, and how fast blocks move."`
}

func (f *runtimeFlags) benchOptions() bench.Options {
	return bench.Options{Type: f.KVType, Kernels: f.Kernels, BlockSize: int(f.BlockSize), Workers: int(f.Workers)}
}

type benchAttentionCommand struct {
	Cases   string       `placeholder:"PREFIX" help:"Run only the cases whose names begin with PREFIX, such as decode, prefill, shared or rows."`
	JSON    bool         `name:"json" help:"Print one JSON object per line."`
	Runtime runtimeFlags `embed:""`
}

func (b *benchAttentionCommand) Run(c *console) error {
	var results []bench.Result
	err := bench.Attention(c.ctx, b.Runtime.benchOptions(), b.Cases, func(r bench.Result) (err error) {
		results = append(results, r)
		if b.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		cached := ""
		if r.Cached > 0 {
			cached = fmt.Sprintf(", %.1f on cached data", r.Cached)
		}
		_, err = fmt.Fprintf(c.out, "%-42s %8.3f ms a layer %7.1f of %7.1f %-7s  share %.2f%s\n",
			r.Name, r.Milliseconds, r.Rate, r.Limit, r.Unit, r.Share, cached)
		return err
	})
	if err != nil || b.JSON {
		return err
	}
	var means []string
	for _, kind := range []string{"decode", "prefill", "shared", "rows"} {
		if mean := bench.MeanShare(results, kind); !math.IsNaN(mean) {
			means = append(means, fmt.Sprintf("%s %.2f", kind, mean))
		}
	}
	_, err = fmt.Fprintf(c.out, "geometric mean of the shares: %s (%s kernels, %d workers)\n",
		strings.Join(means, ", "), results[0].Kernels, results[0].Workers)
	return err
}

// caseFlags select the cases of a model.
type caseFlags struct {
	Model          string       `short:"m" default:"${model}" help:"A GGUF file, a folder or a hub name."`
	Prefill        []int        `short:"p" default:"512" placeholder:"N" help:"Tokens that each sequence prefills; 0 for no such case (default ${default})."`
	Decode         []int        `short:"n" default:"128" placeholder:"N" help:"Tokens that each sequence decodes; 0 for no such case (default ${default})."`
	Depth          []int        `short:"d" default:"0" placeholder:"N" help:"Tokens already cached in each sequence (default ${default})."`
	Sequences      []int        `short:"s" default:"1" placeholder:"N" help:"Sequences in a step (default ${default})."`
	Shared         bool         `help:"The sequences share the tokens of their depth."`
	MaxBatchTokens count        `default:"512" placeholder:"N" help:"Most tokens in a step of prefill (default ${default})."`
	Repeats        count        `short:"r" default:"5" placeholder:"N" help:"Runs of each case (default ${default})."`
	JSON           bool         `name:"json" help:"Print one JSON object per case."`
	Weights        weightFlags  `embed:""`
	Runtime        runtimeFlags `embed:""`
}

func (f *caseFlags) options(progress *progress) bench.ModelOptions {
	return bench.ModelOptions{
		Options: f.Runtime.benchOptions(), Model: f.Model, Progress: progress.download,
		Quantize: f.Weights.Quantize, BF16Products: f.Weights.BF16Products,
		Prefill: f.Prefill, Decode: f.Decode, Depths: f.Depth, Sequences: f.Sequences, Shared: f.Shared,
		BatchTokens: int(f.MaxBatchTokens), Repeats: int(f.Repeats),
	}
}

type benchModelCommand struct {
	Cases caseFlags `embed:""`
}

func (b *benchModelCommand) Run(c *console) error {
	progress := newProgress(c)
	defer progress.end()
	return bench.Model(c.ctx, b.Cases.options(progress), func(r bench.ModelResult) (err error) {
		progress.end()
		if b.Cases.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		_, err = fmt.Fprintf(c.out, "%s: %8.1f tokens/s (%.1f to %.1f), %.2f of the limit\n",
			caseTitle(r.ModelCase), r.Rate, slices.Min(r.Samples), slices.Max(r.Samples), r.Rate/r.Limit)
		return err
	})
}

func caseTitle(c bench.ModelCase) string {
	return fmt.Sprintf("%-7s %5d tokens at depth %6d, sequences %3d", c.Phase, c.Tokens, c.Depth, c.Sequences)
}

type benchCoresCommand struct {
	Cores []int     `default:"8,16,64" placeholder:"N" help:"Numbers of cores to model (default ${default})."`
	Cases caseFlags `embed:""`
}

// Validate refuses the flag that --cores takes the place of.
func (b *benchCoresCommand) Validate() error {
	if b.Cases.Runtime.Workers != 0 {
		return errors.New("give --cores in place of --workers")
	}
	return nil
}

func (b *benchCoresCommand) Run(c *console) error {
	progress := newProgress(c)
	defer progress.end()
	return bench.Cores(c.ctx, b.Cases.options(progress), b.Cores, func(r bench.CoresResult) (err error) {
		progress.end()
		if b.Cases.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		_, err = fmt.Fprintf(c.out, "%s, modelled on %3d cores: %8.1f tokens/s, efficiency %.2f, serial %.2f\n",
			caseTitle(r.ModelCase), r.Workers, r.Rate, r.Efficiency, r.Serial)
		return err
	})
}

type benchServeCommand struct {
	URL          string `arg:"" help:"The server's base URL, with or without /v1."`
	APIKey       string `name:"api-key" placeholder:"KEY" help:"The server's API key."`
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
