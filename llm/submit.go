package llm

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// newJob returns a job for a request's prompt, as yet without a strategy.
func (m *Model) newJob(ctx context.Context, r *Request) (*job, error) {
	prompt, dropped, err := m.prompt(ctx, r)
	if err != nil {
		return nil, err
	}
	return &job{
		ctx: ctx, runtime: m.runtime, prompt: prompt, salt: r.Salt, label: r.Label, shares: !m.config.NoPrefixCache, chunks: m.chunks,
		lanes:   []*lane{{tokens: slices.Clone(prompt)}},
		started: time.Now(), usage: Usage{PromptTokens: len(prompt), DroppedTokens: dropped},
		outbox: outbox{ready: make(chan struct{}, 1)},
	}, nil
}

// Check returns the error that a request would get at once, if any, without running it.
func (m *Model) Check(ctx context.Context, request Request) error {
	_, err := m.answerJob(ctx, request)
	return err
}

// answerJob returns a job that answers a request.
func (m *Model) answerJob(ctx context.Context, r Request) (*job, error) {
	if r.Sampling == nil {
		if r.Sampling = new(m.generation.sampling); r.Beams > 1 {
			r.Sampling.Temperature = 0
		}
	}
	if err := m.check(&r); err != nil {
		return nil, err
	}
	j, err := m.newJob(ctx, &r)
	if err != nil {
		return nil, err
	}
	j.strategy = m.strategy(j, &r)
	if need := m.promptBytes(j); need > m.config.CacheMemory {
		return nil, refuse("prompt", "%d sequences on a prompt of %d tokens need %s, but the cache's budget is %s",
			j.Width(), len(j.prompt), size(need), size(m.config.CacheMemory))
	}
	return j, nil
}

func (m *Model) strategy(j *job, r *Request) strategy {
	choice := choice{Sampling: *r.Sampling, bias: maps.Clone(r.LogitBias), seed: rand.Uint64(), logProbs: r.LogProbs || r.TopLogProbs > 0, top: r.TopLogProbs}
	if r.Seed != nil {
		choice.seed = *r.Seed
	}
	end := ending{limit: cmp.Or(r.MaxTokens, math.MaxInt)}
	if m.shift == nil || r.Beams > 1 {
		end.limit = min(end.limit, m.context.tokens-len(j.prompt))
	}
	if !r.IgnoreEOS {
		end.endTokens = m.generation.endTokens
	}
	answers, stops := make([]answer, max(r.Samples, 1)), slices.Clone(r.Stop)
	for i := range answers {
		if answers[i] = (answer{index: i, stops: stopper{stops: stops}}); m.tokenizer != nil {
			answers[i].decoder = m.tokenizer.NewStream(j.prompt)
			answers[i].decoder.Show(r.ShowSpecial)
		}
	}

	if r.Beams > 1 {
		return &beams{ending: end, beamRules: m.generation.beamRules, choice: choice, count: r.Beams, answers: answers, live: []*beam{{lane: j.lanes[0]}}}
	}
	s := &samples{ending: end, choice: choice, drafter: drafter{most: m.config.Speculate, context: m.context.tokens}, shift: m.shift}
	for _, a := range answers {
		s.live = append(s.live, &sample{answer: a, lane: j.lanes[0]})
	}
	return s
}
