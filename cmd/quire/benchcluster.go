package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/quire/quire/cmd/quire/internal/clusterbench"
)

type benchTraceCommand struct {
	Trace       string `arg:"" type:"path" help:"A trace in Mooncake's format, such as its conversation_trace.jsonl."`
	Real        []int  `default:"4,8" placeholder:"N" help:"Sizes of clusters of real nodes, on a tiny model; 0 for none (default ${default})."`
	Simulated   []int  `default:"64,1000" placeholder:"N" help:"Sizes of simulated clusters; 0 for none (default ${default})."`
	Requests    count  `placeholder:"N" help:"Replay only the first N requests."`
	Copies      count  `placeholder:"N" help:"Simulate N copies of the trace at once, as from other users (default: one for every 64 nodes)."`
	CacheTokens count  `default:"2000000" placeholder:"N" help:"Tokens that a simulated node can cache (default ${default})."`
	JSON        bool   `name:"json" help:"Print one JSON object per line."`
}

// Validate refuses sizes that this machine could not start, or simulate in minutes.
func (b *benchTraceCommand) Validate() error {
	for _, sizes := range []struct {
		flag  string
		nodes []int
		most  int
	}{{"--real", b.Real, 32}, {"--simulated", b.Simulated, 10_000}, {"--copies", []int{int(b.Copies)}, 200}} {
		for _, nodes := range sizes.nodes {
			if nodes < 0 || nodes > sizes.most {
				return fmt.Errorf("%s is %d, but must be 0 to %d", sizes.flag, nodes, sizes.most)
			}
		}
	}
	return nil
}

func (b *benchTraceCommand) Run(c *console) error {
	text, err := readFile(c.ctx, b.Trace)
	if err != nil {
		return err
	}
	trace, err := clusterbench.ReadTrace(strings.NewReader(text))
	if err != nil {
		return fmt.Errorf("%s: %w", b.Trace, err)
	}
	if b.Requests > 0 {
		trace = trace[:min(len(trace), int(b.Requests))]
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	return clusterbench.Replay(c.ctx, trace, clusterbench.TraceOptions{
		Executable: executable, Real: b.Real, Simulated: b.Simulated,
		Copies: int(b.Copies), CacheTokens: int(b.CacheTokens),
	}, func(r clusterbench.Replayed) error { return printResult(c, b.JSON, r) })
}

func printResult(c *console, asJSON bool, result fmt.Stringer) error {
	if asJSON {
		return json.NewEncoder(c.out).Encode(result)
	}
	_, err := fmt.Fprintln(c.out, result)
	return err
}

type benchClusterCommand struct {
	Model   string `short:"m" default:"${model}" help:"A GGUF file, a folder or a hub name."`
	Repeats count  `short:"r" default:"5" placeholder:"N" help:"Runs of each fault; latencies get more (default ${default})."`
	JSON    bool   `name:"json" help:"Print one JSON object per line."`
}

func (b *benchClusterCommand) Run(c *console) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	options := clusterbench.CostOptions{Executable: executable, Model: b.Model, Repeats: int(b.Repeats)}
	return clusterbench.Costs(c.ctx, options, func(r clusterbench.Cost) error { return printResult(c, b.JSON, r) })
}
