package llm

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quire/quire/llm/internal/scheduler"
)

// newJob returns a job for a request's prompt, as yet without a strategy.
func (m *Model) newJob(ctx context.Context, r *Request) (*job, error) {
	p, err := m.prompt(ctx, r)
	if err != nil {
		return nil, err
	}
	j := &job{
		ctx: ctx, runtime: m.runtime, prompt: p.tokens, scope: p.scope, label: r.Label,
		owner:  scheduler.Owner{Tenant: r.Tenant, User: r.User, Priority: r.Priority},
		shares: !m.config.NoPrefixCache, hasFolder: m.config.CacheDir != "", chunks: m.chunks, shift: m.shift,
		started: time.Now(), usage: Usage{PromptTokens: len(p.tokens), DroppedTokens: p.dropped},
		outbox: outbox{limit: r.MaxUnread, ready: make(chan struct{}, 1)},
	}
	j.branches = []*branch{j.newBranch()}
	return j, nil
}

// Check returns the error that a request would get at once, if any, without running it.
func (m *Model) Check(ctx context.Context, request Request) error {
	_, err := m.answerJob(ctx, request)
	return err
}

// answerJob returns a job that answers a request.
func (m *Model) answerJob(ctx context.Context, r Request) (*job, error) {
	if r.Sampling == nil {
		r.Sampling = new(m.generation.sampling)
		if r.Beams > 1 {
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
		return nil, refuseLength("%d sequences on a prompt of %d tokens need %s, but the cache's budget is %s",
			j.Width(), len(j.prompt), size(need), size(m.config.CacheMemory))
	}
	return j, nil
}

func (m *Model) strategy(j *job, r *Request) strategy {
	choice := choice{
		Sampling: *r.Sampling,
		bias:     maps.Clone(r.LogitBias),
		seed:     rand.Uint64(),
		logProbs: r.LogProbs || r.TopLogProbs > 0,
		top:      r.TopLogProbs,
	}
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
	answers := make([]answer, max(r.Samples, 1))
	stops := slices.Clone(r.Stop)
	for i := range answers {
		answers[i] = answer{index: i, stops: stopper{stops: stops}}
		if m.tokenizer != nil {
			answers[i].decoder = m.tokenizer.NewStream(j.prompt)
			answers[i].decoder.Show(r.ShowSpecial)
		}
	}

	if r.Beams > 1 {
		return &beams{
			ending: end, beamRules: m.generation.beamRules, choice: choice,
			count: r.Beams, answers: answers, live: []*beam{{branch: j.branches[0]}},
		}
	}
	s := &samples{ending: end, choice: choice, drafter: drafter{most: m.config.Speculate, context: m.context.tokens}}
	for _, a := range answers {
		s.later = append(s.later, &sample{answer: a})
	}
	s.most = max(waveTokens/len(j.prompt), 1)
	j.waves = &s.waves
	s.next(j)
	return s
}
