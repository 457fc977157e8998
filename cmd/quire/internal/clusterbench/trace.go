// Package clusterbench measures a cluster: what it reuses of a trace, and what it costs a request.
package clusterbench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/quire/quire/internal/routing"
)

const (
	// traceBlock is the tokens that each id of a trace stands for.
	traceBlock = 512
	maxTokens  = 1 << 20 // of a request
)

// Request is one line of a trace. Each id names a block with all before it, so equal ids mean a shared prefix.
type Request struct {
	Milliseconds float64  `json:"timestamp"`
	Input        int      `json:"input_length"`
	Output       int      `json:"output_length"`
	IDs          []uint32 `json:"hash_ids"`
}

// ReadTrace reads a trace in Mooncake's format, and returns its requests in order of time.
func ReadTrace(r io.Reader) (trace []Request, err error) {
	for lines := json.NewDecoder(r); ; {
		var request Request
		err := lines.Decode(&request)
		if errors.Is(err, io.EOF) {
			break
		}
		if err := cmp.Or(err, request.check()); err != nil {
			return nil, fmt.Errorf("request %d: %w", len(trace)+1, err)
		}
		trace = append(trace, request)
	}
	if len(trace) == 0 {
		return nil, errors.New("it has no request")
	}
	slices.SortStableFunc(trace, func(a, b Request) int { return cmp.Compare(a.Milliseconds, b.Milliseconds) })
	return trace, nil
}

func (r *Request) check() error {
	if r.Input < 1 || r.Output < 0 || max(r.Input, r.Output) > maxTokens {
		return fmt.Errorf("input_length must be 1 to %d, and output_length 0 to as many", maxTokens)
	} else if blocks := (r.Input + traceBlock - 1) / traceBlock; len(r.IDs) != blocks {
		return fmt.Errorf("it has %d hash_ids, but its %d tokens are %d blocks of %d",
			len(r.IDs), r.Input, blocks, traceBlock)
	}
	return nil
}

// hashed returns the node that consistent hashing gives a request, while no node comes or goes. It goes by the first
// two blocks, as all requests may share the first.
func hashed(keys []routing.Key, nodes int) int {
	const fibonacci = 0x9e3779b97f4a7c15
	return int(uint64(keys[min(1, len(keys)-1)]) * fibonacci >> 40 % uint64(nodes))
}

// The ways to route.
const (
	allKnowing = "knows everything"
	quire      = "quire"
	hashing    = "consistent hashing"
	roundRobin = "round-robin"
)

var routers = []string{allKnowing, quire, hashing, roundRobin}

// TraceOptions say on which clusters a trace is replayed.
type TraceOptions struct {
	Executable      string // quire, for real nodes
	Real, Simulated []int  // numbers of nodes
	// These are for simulated nodes.
	Copies, CacheTokens int
}

// Replayed is the outcome of one replay.
type Replayed struct {
	Nodes     int    `json:"nodes"`
	Simulated bool   `json:"simulated"`
	Router    string `json:"router"`
	Requests  int    `json:"requests"`

	Reuse   float64 `json:"reuse"`   // the share of prompt tokens that were not computed
	OfBest  float64 `json:"of_best"` // that, over the reuse of the router that knows everything
	Pulled  float64 `json:"pulled"`  // the share of prompt tokens that came from another node
	Busiest float64 `json:"busiest"` // the most tokens that a node has computed, over the mean
	// Messages are those of a request's auction, questions and replies.
	Messages float64 `json:"messages"`
	// FirstToken is the 90th percentile, in simulated seconds.
	FirstToken float64 `json:"first_token,omitempty"`
}

func (r Replayed) String() string {
	nodes, firstToken := "real", ""
	if r.Simulated {
		nodes, firstToken = "simulated", fmt.Sprintf(", p90 first token %.1f s", r.FirstToken)
	}
	return fmt.Sprintf("%4d %s nodes, %-19s reuse %4.1f%% (%.3f of the best), pulled %4.1f%%, busiest %.2f, "+
		"messages %.1f%s", r.Nodes, nodes, r.Router+":", 100*r.Reuse, r.OfBest, 100*r.Pulled, r.Busiest,
		r.Messages, firstToken)
}

// Replay replays a trace on each cluster with each router.
func Replay(ctx context.Context, trace []Request, options TraceOptions, report func(Replayed) error) error {
	for i, nodes := range slices.Concat(options.Simulated, options.Real) {
		var best float64
		for j := 0; j < len(routers) && nodes > 0; j++ {
			r := Replayed{Nodes: nodes, Simulated: i < len(options.Simulated), Router: routers[j]}
			replay := replayOnNodes
			if r.Simulated {
				replay = simulate
			}
			if err := replay(ctx, trace, options, &r); err != nil {
				return err
			}
			if r.Router == allKnowing {
				best = r.Reuse
			}
			if best > 0 {
				r.OfBest = r.Reuse / best
			}
			if err := report(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// tally adds up a replay.
type tally struct {
	requests, prompt, reused, pulled, messages int
	computed                                   []int // by node
}

func (t *tally) fill(r *Replayed) {
	total := 0
	for _, tokens := range t.computed {
		total += tokens
	}
	r.Requests = t.requests
	r.Reuse, r.Pulled = float64(t.reused)/float64(t.prompt), float64(t.pulled)/float64(t.prompt)
	r.Busiest = float64(slices.Max(t.computed)*len(t.computed)) / float64(total)
	r.Messages = float64(t.messages) / float64(t.requests)
}
