package llm

import (
	"context"
	"iter"
	"slices"
)

// samples is the strategy that draws independent answers. The samples of a wave draw
// their first token from the prompt's branch, and go on in forks of it.
type samples struct {
	ending
	choice  choice
	drafter drafter
	waves
}

type sample struct {
	answer
	branch *branch
	seen   seen
	guide  guide
	fresh  []Token // drawn in this step
}

func (s *sample) begun() bool { return len(s.ids) > 0 }

func (s *samples) width() int { return len(s.live) }

func (s *samples) read(sampler *sampler, j *job, br *branch, logits iter.Seq[[]float32]) (accepted int, err error) {
	for _, sample := range s.live {
		if sample.branch != br {
			continue
		}
		sample.evicted = br.evicted
		// Each token is drawn as it would be without drafts, which only decide
		// whether the next row of logits is of any use.
		for row := range logits {
			accepted = len(sample.fresh)
			token, err := s.draw(sampler, j, sample, row)
			if err != nil {
				return 0, err
			}
			sample.fresh = append(sample.fresh, token)
			if token.Finish != "" || accepted == len(br.drafts) || token.ID != br.drafts[accepted] {
				break
			}
		}
	}
	return accepted, nil
}

// draw chooses a sample's next token from a row of logits, and writes it to the answer.
func (s *samples) draw(sampler *sampler, j *job, sample *sample, logits []float32) (Token, error) {
	choice := s.choice
	choice.sample, choice.seen, choice.guide = sample.index, &sample.seen, &sample.guide
	sample.guide.watchThinking(&sample.answer)
	token, err := sampler.sample(&choice, logits, j.prompt, sample.ids)
	if err != nil {
		return Token{}, err
	}
	if err := sample.guide.accept(token.ID); err != nil {
		return Token{}, err
	}
	token.Finish = s.after(token.ID, len(sample.ids)+1)
	sample.write(j, &token)
	return token, nil
}

func (s *samples) advance(ctx context.Context, j *job) (err error) {
	if len(j.branches) < len(s.live) && len(s.live[0].fresh) > 0 {
		for _, sample := range s.live[1:] {
			sample.branch, err = j.fork(ctx, sample.branch)
			if err != nil {
				return err
			}
		}
	}
	for _, sample := range s.live {
		if len(sample.fresh) == 0 {
			continue
		}
		if err := s.extend(ctx, j, sample); err != nil {
			return err
		}
	}
	s.live = slices.DeleteFunc(s.live, func(sample *sample) bool { return sample.branch == nil })
	return nil
}

// extend passes on a sample's fresh tokens, and readies its branch for the next step or ends it.
func (s *samples) extend(ctx context.Context, j *job, sample *sample) error {
	br, fresh := sample.branch, sample.fresh
	j.out, sample.fresh = append(j.out, fresh...), fresh[:0]
	if fresh[len(fresh)-1].Finish != "" {
		j.drop(br)
		sample.branch = nil
		return nil
	}
	for _, token := range fresh {
		br.tokens = append(br.tokens, token.ID)
	}
	dropped, err := j.shift.makeRoom(ctx, j, br)
	sample.dropped += dropped
	drafts, placeholders := s.drafter.draft(br.drafts[:0], br.tokens, &sample.guide, s.limit-len(sample.ids))
	br.drafts, br.guess = drafts, nil
	if placeholders {
		br.guess = s.guesserFor(j, sample)
	}
	return err
}

func (s *samples) guesserFor(j *job, sample *sample) guesser {
	choice := s.choice
	choice.sample, choice.seen = sample.index, &sample.seen
	return func(sampler *sampler, logits []float32, ahead int) (int32, float64) {
		return sampler.guess(&choice, logits, j.prompt, sample.ids, ahead)
	}
}

func (s *samples) cut(j *job) bool {
	all := slices.Concat(s.live, s.later)
	if !all[len(all)-1].begun() {
		return false
	}
	for _, sample := range all {
		last := Token{ID: NoToken, Finish: Length}
		sample.write(j, &last)
		j.out = append(j.out, last)
	}
	return true
}
