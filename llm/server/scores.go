package server

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/quire/quire/llm"
)

const (
	scoreStoreBytes = 8 << 20
	// coarseTokens is the multiple at which a hit may end under llm.Request.CoarseReuse.
	coarseTokens = 32
)

// scorer scores the prompts of echoes. The cache has no logits, so it keeps the scores of recent prompts, and
// a prompt takes those of its first tokens from one with the same start.
type scorer struct {
	mu     sync.Mutex // makes one step of finding a source and becoming one
	recent *store[*scoredPrompt]
}

type scoredPrompt struct {
	id     string
	model  string
	scope  scope
	label  string // of its request
	top    int    // alternatives for each token
	tokens []int32

	done   chan struct{}
	scored []scoredToken // once done; nil after a failure
}

// score returns the scores of a prepared request's tokens, of which the first has none. They are read-only.
func (s *scorer) score(ctx context.Context, model served, r llm.Request) ([]scoredToken, error) {
	p := &scoredPrompt{
		id: rand.Text(), model: model.Name, scope: scopeOf(&r), label: r.Label, top: r.TopLogProbs, tokens: r.Tokens,
		done: make(chan struct{}),
	}
	var source *scoredPrompt
	var shared int
	if !model.NoPrefixCache {
		source, shared = s.add(p, &r)
	}
	defer func() {
		if p.scored == nil {
			s.recent.remove(r.Tenant, p.id)
		}
		close(p.done)
	}()

	scored := append(make([]scoredToken, 0, len(r.Tokens)), scoredToken{id: r.Tokens[0]})
	if source != nil {
		select {
		case <-source.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if source.scored != nil {
			scored = append(scored, source.scored[1:shared]...)
		}
	}
	rest, err := model.ScorePrompt(ctx, r, len(scored))
	if err != nil {
		return nil, err
	}
	for _, token := range rest {
		scored = append(scored, scoredOf(token))
	}
	p.scored = scored
	return scored, nil
}

// add stores a prompt that is yet to be scored. It returns the earlier one that it shares most tokens with, if any.
func (s *scorer) add(p *scoredPrompt, r *llm.Request) (source *scoredPrompt, shared int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared = 1
	for earlier := range s.recent.all(r.Tenant) {
		if n := p.reusable(earlier, r.CoarseReuse && r.User == ""); n > shared {
			source, shared = earlier, n
		}
	}
	if source != nil {
		s.recent.get(r.Tenant, source.id)
	}
	bytes := len(r.Salt) + len(p.tokens)*(promptScoreBytes+alternativeBytes*p.top)
	s.recent.put(owner{r.Tenant, r.User}, p.id, p, int64(bytes))
	return source, shared
}

// reusable returns how many scores a prompt may take from an earlier one. Between requests the cache's rules hold,
// since the time of a reply shows what was skipped.
func (p *scoredPrompt) reusable(earlier *scoredPrompt, coarse bool) int {
	if p.model != earlier.model || p.scope != earlier.scope || p.top != earlier.top {
		return 0
	}
	n := commonPrefix(p.tokens, earlier.tokens)
	if p.label == earlier.label {
		return n
	}
	if coarse && n < len(earlier.tokens) {
		n -= n % coarseTokens
	}
	if !earlier.isDone() && n < len(earlier.tokens)/2 { // Waiting would cost more than it saves.
		return 0
	}
	return n
}

func (p *scoredPrompt) isDone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func commonPrefix(a, b []int32) int {
	for i, token := range a[:min(len(a), len(b))] {
		if token != b[i] {
			return i
		}
	}
	return min(len(a), len(b))
}
