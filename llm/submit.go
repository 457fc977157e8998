package llm

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quire/quire/llm/internal/scheduler"
)

// newJob returns a job for a request's prompt, as yet without a strategy. It leaves the request prepared.
func (m *Model) newJob(ctx context.Context, r *Request) (*job, error) {
	p, err := m.prompt(ctx, r)
	if err != nil {
		return nil, err
	}
	j := &job{
		ctx: ctx, runtime: m.runtime, prompt: p.tokens, scope: p.scope, label: r.Label,
		owner:  scheduler.Owner{Tenant: r.Tenant, User: r.User, Priority: r.Priority},
		shares: !m.config.NoPrefixCache, hasFolder: m.config.CacheDir != "", source: r.Source,
		chunks: m.chunks, shift: m.shift,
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
	r.Stop = slices.Clone(r.Stop)
	j.strategy, err = m.strategy(j, &r)
	if err != nil {
		return nil, err
	}
	if need := m.promptBytes(j); need > m.config.CacheMemory {
		return nil, refuseLength("%d sequences on a prompt of %d tokens need %s, but the cache's budget is %s",
			j.Width(), len(j.prompt), size(need), size(m.config.CacheMemory))
	}
	return j, nil
}

// strategy returns the strategy that answers a prepared request.
func (m *Model) strategy(j *job, r *Request) (strategy, error) {
	rules, err := m.rulesOf(r)
	if err != nil {
		return nil, err
	}
	g, err := m.grammarOf(j.ctx, r, rules)
	if err != nil {
		return nil, err
	}
	choice := choice{
		Sampling: *r.Sampling,
		bias:     m.biasOf(r),
		seed:     *cmp.Or(r.Seed, new(rand.Uint64())),
		logProbs: r.LogProbs || r.TopLogProbs > 0,
		top:      r.TopLogProbs,
	}
	var ids *callIDs
	if len(rules.Callable) > 0 {
		ids = newCallIDs(j.prompt, choice.seed)
	}
	answers := make([]answer, max(r.Samples, 1))
	for i := range answers {
		answers[i] = m.newAnswer(r, i, rules, ids)
	}
	end := m.newEnding(r, g != nil)

	if r.Beams > 1 {
		return &beams{
			ending: end, beamRules: m.generation.beamRules, choice: choice,
			count: r.Beams, answers: answers, live: []*beam{{branch: j.branches[0]}},
		}, nil
	}
	s := &samples{ending: end, choice: choice, drafter: m.drafter}
	guide := m.newGuide(r, g)
	for _, a := range answers {
		s.later = append(s.later, &sample{answer: a, guide: guide.clone()})
	}
	if len(r.Resume) > 0 {
		if err := s.resume(j, r.Resume); err != nil {
			return nil, err
		}
	}
	s.most = max(waveTokens/len(j.prompt), 1)
	j.waves = &s.waves
	s.next(j)
	return s, nil
}
