package clusterbench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/soak/tiny"
)

// Real nodes run the tiny model on a trace that is shrunk, so that each id stands for one block of theirs.
// Requests go in order, with as many under way as there are nodes. No cache is ever full. The router that
// knows everything is one server with all the memory.

const (
	shrink = 16
	// tinyTokenBytes is more than a token takes in the tiny model's cache.
	tinyTokenBytes = 320
)

// shrunk returns a request's prompt and the length of its answer.
func shrunk(r *Request) (prompt []int32, answer int) {
	for _, id := range r.IDs {
		random := rand.New(rand.NewPCG(uint64(id), 0))
		for range traceBlock / shrink {
			prompt = append(prompt, random.Int32N(tiny.Vocabulary))
		}
	}
	answer = min(max(r.Output/shrink, 1), tiny.Context/8)
	return prompt[:min((r.Input+shrink-1)/shrink, tiny.Context-answer)], answer
}

func replayOnNodes(ctx context.Context, trace []Request, options TraceOptions, r *Replayed) error {
	return withFleet(options.Executable, func(f *fleet) error {
		if err := f.startFor(ctx, trace, r); err != nil {
			return err
		}
		var prompts, cached atomic.Int64
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(r.Nodes)
		for i := 0; i < len(trace) && running.Err() == nil; i++ {
			entry := i % len(f.servers)
			if r.Router == hashing {
				entry = hashed(jobOf(&trace[i], 0).Keys, len(f.servers))
			}
			group.Go(func() error {
				prompt, tokens := shrunk(&trace[i])
				a, err := f.complete(running, f.servers[entry], prompt, tokens, nil)
				prompts.Add(int64(len(prompt)))
				cached.Add(int64(a.cached))
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}

		t := tally{requests: len(trace), prompt: int(prompts.Load()), reused: int(cached.Load())}
		for _, s := range f.servers {
			metrics, err := f.metrics(ctx, s)
			if err != nil {
				return err
			}
			t.computed = append(t.computed, int(metrics["computed_tokens_total"]))
			t.pulled += int(metrics["cluster_pulled_tokens_total"])
			t.messages += 2 * int(metrics["cluster_tenders_total"])
		}
		t.fill(r)
		return nil
	})
}

// startFor starts the servers for one replay. Each has room for three times its share of the trace.
func (f *fleet) startFor(ctx context.Context, trace []Request, r *Replayed) (err error) {
	model, servers, tokens := filepath.Join(f.dir, "model"), r.Nodes, 0
	if err := tiny.Write(model, tiny.Weights()); err != nil {
		return err
	}
	if r.Router == allKnowing {
		servers = 1
	}
	for _, request := range trace {
		tokens += (request.Input + request.Output + 2*traceBlock) / shrink
	}
	room := max(min(tokens, 3*tokens/servers), r.Nodes*tiny.Context)
	f.flags = []string{"--model=" + model, fmt.Sprint("--cache-memory=", room*tinyTokenBytes)}
	for i := 0; i < servers && err == nil; i++ {
		if r.Router == quire {
			_, err = f.join(ctx, strconv.Itoa(i))
		} else {
			_, err = f.start(ctx)
		}
	}
	return err
}
