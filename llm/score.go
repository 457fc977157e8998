package llm

import (
	"cmp"
	"context"
	"iter"
	"slices"
)

// scoredChunk is how many tokens of a continuation go into a step. Each takes a row of logits.
const scoredChunk = 64

// Score returns the tokens of a continuation, each with only its ID and log-probabilities after
// a request's prompt and the tokens before it. Of the request only the prompt, TopLogProbs,
// Label, and the fields that say whose it is count.
//
// The result is what generating those tokens would give: with a lossy feature on,
// they go through the model one at a time.
func (m *Model) Score(ctx context.Context, request Request, continuation []int32) ([]Token, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	j, err := m.newJob(ctx, &request)
	if err != nil {
		return nil, err
	}
	return m.score(j, &request, continuation)
}

// ScorePrompt scores a request's own prompt, as Score would after its first token. It leaves out the first known
// tokens, at least one, whose scores the caller has from another prompt with the same start. Those tokens are reused
// from the cache even under CoarseReuse, and the result is the same bit for bit.
func (m *Model) ScorePrompt(ctx context.Context, request Request, known int) ([]Token, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := m.prepare(ctx, request, m.context.tokens)
	if err != nil {
		return nil, err
	}
	tokens := request.Tokens
	if known < 1 || known > len(tokens) {
		return nil, refuse("prompt", "%d tokens are known, but it must be 1 to the prompt's %d", known, len(tokens))
	} else if known == len(tokens) {
		return nil, nil
	}
	start := known
	if m.lossy() { // Those features treat a prompt otherwise than what follows it.
		start = 1
	}
	request.Tokens = tokens[:start]
	j, err := m.newJob(ctx, &request)
	if err != nil {
		return nil, err
	}
	if start > 1 {
		j.scope.boundaries = []int{start - 1}
		j.promptEnd = len(tokens) - 1
	}
	scored, err := m.score(j, &request, tokens[start:])
	if err != nil {
		return nil, err
	}
	return scored[known-start:], nil
}

func (m *Model) lossy() bool {
	return m.config.Eviction.Policy != nil || m.config.SparsePrefill.Method != ""
}

// score runs a job that scores a continuation of its prompt.
func (m *Model) score(j *job, request *Request, continuation []int32) ([]Token, error) {
	err := cmp.Or(m.checkTop(request), m.checkTokens("continuation", continuation))
	if err != nil || len(continuation) == 0 {
		return nil, err
	}
	if n := len(j.prompt) + len(continuation); n > m.context.tokens {
		return nil, refuseLength("the prompt and its continuation have %d tokens, but %s holds %d",
			n, m.context.by, m.context.tokens)
	}
	s := &scoring{tokens: slices.Clone(continuation), top: request.TopLogProbs, chunk: scoredChunk}
	s.scored = make([]Token, 0, len(continuation))
	if m.lossy() {
		s.chunk = 1
	}
	j.strategy, j.certain = s, true
	if err := m.engine.await(j); err != nil {
		return nil, err
	}
	return s.scored, nil
}

// scoring is the strategy that follows given tokens. It hands them to the step as
// drafts, which are always right.
type scoring struct {
	tokens     []int32
	top, chunk int
	scored     []Token
}

func (*scoring) width() int    { return 1 }
func (*scoring) cut(*job) bool { return false }

func (s *scoring) read(sampler *sampler, _ *job, _ *branch, logits iter.Seq[[]float32]) (accepted int, err error) {
	before := len(s.scored)
	for row := range logits {
		best, ok := argmax(sampler.kernels, row)
		if !ok {
			return 0, errNotFinite
		}
		id := s.tokens[len(s.scored)]
		logTotal := sampler.logTotal(row, row[best])
		token := Token{ID: id, LogProb: float64(row[id]) - logTotal, Top: sampler.top(row, logTotal, s.top)}
		s.scored = append(s.scored, token)
	}
	return len(s.scored) - before - 1, nil
}

func (s *scoring) advance(_ context.Context, j *job) error {
	br := j.branches[0]
	done := len(s.scored)
	if done == len(s.tokens) {
		j.drop(br)
		return nil
	}
	br.tokens = append(br.tokens, s.tokens[len(br.tokens)-len(j.prompt):done]...)
	br.drafts = s.tokens[done:min(done+s.chunk-1, len(s.tokens)-1)]
	return nil
}
