package llm

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/messages"
)

// A draft model guesses one token in a pass. All passes but the last run in steps of their own, which are
// aborted. The last is part of the real step, where it also stores the draft model's keys and values. It cannot
// store those of the token that it guesses, so that token's row is never committed. If the guess is right, the
// next step computes it again.

const (
	defaultGuesses = 4
	// guessingRows is the most rows that guesses bring a step to. With more the step is bound by arithmetic, and a
	// guess costs as much as a token.
	guessingRows = 16
	// leastChance is the joint probability of a branch's guesses below which it gets only one more.
	leastChance = 0.5
)

// guesser chooses a branch's next draft from the draft model's logits, given how many drafts come before it.
// It also returns the draft's probability under that model.
type guesser func(s *sampler, logits []float32, ahead int) (id int32, chance float64)

// guess is a draft that is yet to be chosen.
type guess struct {
	branch *branch
	ahead  int     // its index among the branch's drafts
	row    int     // whose logits it is chosen from
	chance float64 // that the branch's guesses so far are all right
	share  *scheduler.Share[*job]
}

// lags reports whether the branch's last guess was right. Two tokens are then pending: that guess, whose row was
// not committed, and the token that was drawn after it.
func (br *branch) lags() bool { return br.guess != nil && br.pending() == 2 }

// guessAhead fills in all but the last draft of each share that the draft model guesses for, and cuts the
// share's drafts where the guesses become unlikely. If a step fails, the real one will say why.
func (e *engine) guessAhead(plan []scheduler.Share[*job]) {
	open := openGuesses(plan)
	for ahead := 0; ; ahead++ {
		open = slices.DeleteFunc(open, func(g guess) bool { return g.share.Drafts <= ahead+1 })
		if len(open) == 0 {
			return
		}
		err := e.guessInOwnStep(open, ahead)
		for _, g := range open {
			if err != nil {
				g.share.Drafts = ahead + 1
			} else if g.chance < leastChance {
				g.share.Drafts = ahead + 2
			}
		}
	}
}

// openGuesses returns a guess for each share that has drafts from the draft model, and limits those.
func openGuesses(plan []scheduler.Share[*job]) (open []guess) {
	for i := range plan {
		share := &plan[i]
		br := share.Job.active()[share.Sequence]
		if br.guess == nil || share.Drafts == 0 {
			continue
		}
		if br.lags() { // Undoes what job.Demands did.
			share.Tokens++
			share.Drafts--
		}
		share.Drafts = min(share.Drafts, max(guessingRows/len(plan)-1, 0))
		open = append(open, guess{branch: br, chance: 1, share: share})
	}
	return open
}

// guessInOwnStep takes the branches' pending tokens and drafts through the draft model, and adds a draft to each.
func (e *engine) guessInOwnStep(guesses []guess, ahead int) error {
	var inputs []actors.Input
	var tokens []int32
	for i := range guesses {
		g := &guesses[i]
		own := slices.Concat(g.branch.tokens[g.branch.computed:], g.branch.drafts[:ahead])
		inputs = append(inputs, actors.Input{Sequence: g.branch.sequence, Tokens: own})
		tokens = append(tokens, own...)
		g.ahead, g.row = ahead, len(tokens)-1
	}
	defer e.health.watch(len(tokens))()
	step, err := e.runtime.Begin(e.ctx, inputs)
	if err != nil {
		return err
	}
	defer step.Abort()
	return e.guess(step, tokens, guesses)
}

// guessLast takes a whole batch through the draft model, and fills in the last drafts unless an earlier run has.
func (e *engine) guessLast(step *actors.Step, b *batch) error {
	if e.draftModel == nil {
		return nil
	}
	err := e.guess(step, b.tokens, b.guesses)
	for _, g := range b.guesses {
		b.tokens[g.row+1] = g.branch.drafts[g.ahead]
	}
	b.guesses = b.guesses[:0]
	return err
}

// blameDraftModel names the draft model in an error about numbers that are not finite, if they are in its layers.
func (e *engine) blameDraftModel(err error) error {
	if bad, is := errors.AsType[*messages.NotFiniteError](err); is && bad.Layer >= e.ownLayers {
		return fmt.Errorf("the draft model, whose first layer is number %d: %w", e.ownLayers, err)
	}
	return err
}

// guess makes one pass of the draft model.
func (e *engine) guess(step *actors.Step, tokens []int32, guesses []guess) error {
	rows := make([]int, len(guesses))
	for i, g := range guesses {
		rows[i] = g.row
	}
	logits, err := e.draftModel.forward(step, tokens, rows)
	if err != nil {
		return err
	}
	width := e.draftModel.weights.Vocabulary
	return step.Parallel(len(guesses), func(worker, i int) {
		g, s := &guesses[i], &e.samplers[worker]
		own := logits[i*width:][:width]
		id, chance := g.branch.guess(s, s.resize(own, e.vocabulary), g.ahead)
		g.branch.drafts[g.ahead] = id
		g.chance *= chance
	})
}

// resize returns a draft model's logits for the target's vocabulary, which may have other padding.
func (s *sampler) resize(logits []float32, vocabulary int) []float32 {
	const never = -1e30
	if len(logits) >= vocabulary {
		return logits[:vocabulary]
	}
	s.resized = append(s.resized[:0], logits...)
	for len(s.resized) < vocabulary {
		s.resized = append(s.resized, never)
	}
	return s.resized
}

// guess chooses the token that follows the answer and ahead earlier drafts. It draws by the random number that
// sample will use there, so that the two agree as far as the models do. It leaves out the guide, and the
// penalties on the earlier drafts. Logits that are not finite give a guess with no chance.
func (s *sampler) guess(c *choice, logits []float32, prompt, answer []int32, ahead int) (id int32, chance float64) {
	if c.penalizes() || len(c.bias) > 0 {
		logits = s.penalize(c, logits, prompt, answer)
	}
	id, _ = argmax(s.kernels, logits) // Banned tokens are at −∞.
	highest := logits[id]
	total := s.exponentiate(logits, highest, 1)
	if math.IsNaN(total) || total == 0 {
		return 0, 0
	}
	if c.Temperature >= coldest {
		id = s.draw(c, logits, highest, uniform(c.seed, c.sample, len(answer)+ahead))
	}
	return id, math.Exp(float64(logits[id]-highest)) / total
}
