package seqactor

import (
	"fmt"
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// fork returns a sequence on the same blocks. The right to append to the last of them stays with the parent.
func (s *sequence) fork() (*sequence, error) {
	if s.step != nil {
		return nil, errInStep
	}
	from := &private.Snapshot{Content: s.Clone(), Prompt: s.prompt, Holder: private.NewHolder()}
	from.Prompt.Label = ""
	s.share(from.Holder, &from.Content, private.NewSequence)

	child := newSequence(s.plan, from)
	child.published, child.promptLength = s.published, s.promptLength
	child.resumePoints, child.branches = slices.Clone(s.resumePoints), slices.Clone(s.branches)
	child.evictedAt = s.evictedAt
	for g := range s.evicting {
		child.evicting[g].scores = s.evicting[g].scores.Clone()
	}
	return child, nil
}

// snapshot returns the content in a range of positions. A new holder keeps its blocks until the caller
// ends that lease.
func (s *sequence) snapshot(positions messages.Range) (*private.Snapshot, error) {
	if s.step != nil {
		return nil, errInStep
	}
	snapshot := &private.Snapshot{Content: s.Clone(), Prompt: s.prompt, Holder: private.NewHolder()}
	from, to := runs.Indices(s.Runs, positions)
	_, snapshot.Runs, _ = runs.Split(s.Runs, from, to)
	if from > 0 {
		snapshot.Unedited = 0
	}
	if len(s.plan.States) > 0 && runs.Count(snapshot.Runs) < runs.Count(s.Runs) {
		if from < to {
			return nil, s.stateError(0)
		}
		snapshot.State = private.Table{}
	}
	dropEmptyBlocks(&snapshot.Content, s.plan.BlockSize)
	s.share(snapshot.Holder, &snapshot.Content, private.NoSequence)
	return snapshot, nil
}

// suspend returns the prompt that resumes the sequence.
func (s *sequence) suspend() (messages.Prompt, error) {
	prompt := s.prompt
	prompt.Tokens = s.Tokens
	return private.ClonePrompt(prompt), s.checkFindable("suspended")
}

// pin checkpoints the sequence and shares its blocks with a new holder, which keeps them from eviction.
func (s *sequence) pin() (*messages.Pinned, error) {
	if !s.plan.PrefixCache {
		return nil, fmt.Errorf("a sequence cannot be pinned while the prefix cache is off: %w", messages.ErrUnfindable)
	}
	if err := s.checkFindable("pinned"); err != nil {
		return nil, err
	}
	s.checkpoint()
	holder := private.NewHolder()
	s.share(holder, &s.Content, private.NoSequence)
	return &messages.Pinned{Tokens: len(s.Tokens), Hold: holder}, nil
}

func (s *sequence) checkFindable(purpose string) error {
	switch {
	case s.step != nil:
		return errInStep
	case s.Unedited < len(s.Tokens):
		return fmt.Errorf("an edited sequence cannot be %s, nor one that a lossy feature has acted on: %w",
			purpose, messages.ErrUnfindable)
	}
	return nil
}

// share has the pool open an account for a new holder of some of the sequence's content.
func (s *sequence) share(to *private.Holder, c *private.Content, purpose private.Purpose) {
	s.ownFrom = max(s.ownFrom, len(s.Tokens))
	s.tell(&private.Share{To: to, Like: s.holder, Purpose: purpose, Length: len(c.Tokens), Tables: allBlockIDs(c)})
}
