package llm

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
)

// beams is the strategy that searches for the likeliest answers, as transformers'
// generate does. Scores are float32, as they are there.
type beams struct {
	ending
	beamRules
	choice  choice
	count   int      // of beams
	answers []answer // one for each beam that is returned

	live     []*beam      // the best first
	finished []hypothesis // the best first
}

// beamRules are settings of generation_config.json.
type beamRules struct {
	lengthPenalty float64
	stopEarly     bool // as soon as enough have finished
	stopLate      bool // only when no beam could win at any length
}

type hypothesis struct {
	tokens []Token
	score  float32 // the sum of log-probabilities; once finished, divided by the length penalty
}

type beam struct {
	hypothesis
	branch *branch
	seen   seen
	next   []continuation // once its logits are read
}

type continuation struct {
	parent *beam
	token  Token
	score  float32
}

func (b *beams) width() int { return b.count }

func (b *beams) read(s *sampler, j *job, br *branch, logits iter.Seq[[]float32]) (int, error) {
	parent := b.live[slices.IndexFunc(b.live, func(other *beam) bool { return other.branch == br })]
	parent.next = nil
	choice := b.choice
	choice.seen = &parent.seen
	for row := range logits {
		candidates := b.count + len(b.endTokens) // enough to fill all beams, even if every end token is among them
		tokens, scores, err := s.likeliest(&choice, row, j.prompt, br.tokens[len(j.prompt):], candidates)
		if err != nil {
			return 0, err
		}
		for i, token := range tokens {
			token.Finish = b.after(token.ID, len(parent.tokens)+1)
			parent.next = append(parent.next, continuation{parent, token, parent.score + scores[i]})
		}
	}
	return 0, nil
}

func (b *beams) advance(ctx context.Context, j *job) error {
	var all, kept []continuation
	for _, parent := range b.live {
		if parent.branch.pending() > 0 {
			return nil // The step had no room for all beams.
		}
		all = append(all, parent.next...)
	}
	slices.SortStableFunc(all, func(x, y continuation) int { return cmp.Compare(y.score, x.score) })
	for rank, c := range all {
		if c.token.Finish == "" && len(kept) < b.count {
			kept = append(kept, c)
		} else if c.token.Finish != "" && rank < b.count {
			b.finish(slices.Concat(c.parent.tokens, []Token{c.token}), c.score)
		}
	}
	if len(kept) == 0 || b.settled(kept[0]) {
		b.report(j)
		kept = nil
	}
	return b.follow(ctx, j, kept)
}

// follow replaces the beams with the kept continuations. A beam's first continuation takes over its
// branch, and the others fork it.
func (b *beams) follow(ctx context.Context, j *job, kept []continuation) (err error) {
	for _, parent := range b.live {
		if !slices.ContainsFunc(kept, func(c continuation) bool { return c.parent == parent }) {
			j.drop(parent.branch)
		}
	}
	b.live = make([]*beam, len(kept))
	for i, c := range kept {
		br, tokens := c.parent.branch, c.parent.tokens
		if slices.ContainsFunc(kept[:i], func(earlier continuation) bool { return earlier.parent == c.parent }) {
			br, err = j.fork(ctx, br)
			if err != nil {
				return err
			}
			tokens = slices.Clone(tokens)
		}
		extended := hypothesis{append(tokens, c.token), c.score}
		b.live[i] = &beam{hypothesis: extended, branch: br, seen: c.parent.seen.clone()}
	}
	for i, c := range kept {
		br := b.live[i].branch
		br.tokens = append(br.tokens, c.token.ID)
	}
	return nil
}

func (b *beams) finish(tokens []Token, sum float32) {
	b.finished = append(b.finished, hypothesis{tokens, b.penalize(sum, len(tokens))})
	slices.SortStableFunc(b.finished, func(x, y hypothesis) int { return cmp.Compare(y.score, x.score) })
	b.finished = b.finished[:min(len(b.finished), b.count)]
}

func (b *beams) penalize(sum float32, length int) float32 {
	return sum / float32(math.Pow(float64(length), b.lengthPenalty))
}

// settled reports whether the best beam that goes on is not expected to beat any finished one.
func (b *beams) settled(best continuation) bool {
	if len(b.finished) < b.count {
		return false
	}
	length := len(best.parent.tokens) + 1
	if b.stopLate && b.lengthPenalty > 0 {
		length = b.limit
	}
	return b.stopEarly || b.penalize(best.score, length) <= b.finished[b.count-1].score
}

func (b *beams) report(j *job) {
	for i, h := range b.finished[:min(len(b.finished), len(b.answers))] {
		h.tokens[len(h.tokens)-1].Score = float64(h.score)
		b.answers[i].evicted = b.live[0].branch.evicted
		for _, token := range h.tokens {
			b.answers[i].write(j, &token)
			j.out = append(j.out, token)
		}
	}
}

func (b *beams) cut(j *job) bool {
	if len(b.live[0].tokens) == 0 {
		return false
	}
	for _, beam := range b.live {
		beam.tokens[len(beam.tokens)-1].Finish = Length
		b.finish(beam.tokens, beam.score)
	}
	b.report(j)
	return true
}
