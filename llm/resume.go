package llm

import (
	"slices"
)

// Progress is how far one answer has come, for Request.Resume.
type Progress struct {
	Tokens []int32
	// Scored has the same tokens, in a chat with LogProbs. Any that have yet to be returned
	// as ContentTokens take their log-probabilities from here.
	Scored   []ContentToken
	Finished bool
}

// Note adds a token of an answer to the Resume of a prepared request.
func (r *Request) Note(token Token) {
	if r.Resume == nil {
		r.Resume = make([]Progress, max(r.Samples, 1))
	}
	p := &r.Resume[token.Sample]
	if token.Finish != "" {
		*p = Progress{Finished: true}
		return
	}
	p.Tokens = append(p.Tokens, token.ID)
	if r.scoresContent() {
		p.Scored = append(p.Scored, ContentToken{ID: token.ID, LogProb: token.LogProb, Top: token.Top})
	}
}

func (r *Request) scoresContent() bool { return r.templated && (r.LogProbs || r.TopLogProbs > 0) }

const resumeField = "resume"

func (m *Model) checkResume(r *Request) error {
	switch {
	case len(r.Resume) == 0:
		return nil
	case len(r.Resume) != max(r.Samples, 1):
		return refuse(resumeField, "the request resumes %d answers, but has %d", len(r.Resume), max(r.Samples, 1))
	case r.Beams > 1:
		return refuse(resumeField, "a beam search cannot be resumed")
	case !slices.ContainsFunc(r.Resume, func(p Progress) bool { return !p.Finished }):
		return refuse(resumeField, "every answer that the request resumes has finished")
	}
	for _, p := range r.Resume {
		if err := m.checkTokens("answer to resume", p.Tokens); err != nil {
			return err
		}
	}
	return nil
}

// resume leaves the samples as a preemption would after their progress: those that have begun come first, each
// with a branch that has no sequence. The finished ones are dropped.
func (s *samples) resume(j *job, progress []Progress) error {
	var begun, others []*sample
	for i, sample := range s.later {
		switch p := progress[i]; {
		case p.Finished:
		case len(p.Tokens) == 0:
			others = append(others, sample)
		default:
			if err := s.retrace(j, sample, p); err != nil {
				return err
			}
			begun = append(begun, sample)
		}
	}
	s.later = slices.Concat(begun, others)
	j.opened = len(begun) > 0
	return nil
}

// retrace takes a sample's guide and answer through its earlier tokens, as draw has.
func (s *samples) retrace(j *job, sample *sample, p Progress) error {
	for i, id := range p.Tokens {
		sample.guide.watchThinking(&sample.answer)
		if err := sample.guide.accept(id); err != nil {
			return err
		}
		token := Token{ID: id, Finish: s.after(id, i+1)}
		if i < len(p.Scored) {
			token.LogProb, token.Top = p.Scored[i].LogProb, p.Scored[i].Top
		}
		sample.write(j, &token)
		if token.Finish == Length {
			return refuseLength("the answer to resume has %d tokens, but must have fewer than %d",
				len(p.Tokens), s.limit)
		} else if token.Finish != "" {
			return refuse(resumeField, "token %d of the answer to resume would have ended it", i)
		}
	}
	sample.branch = &branch{tokens: slices.Concat(j.prompt, p.Tokens)}
	sample.dropped = j.shift.retrace(sample.branch)
	return nil
}
