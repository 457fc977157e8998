package seqactor

import (
	"fmt"
	"slices"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var errInStep = fmt.Errorf("the sequence is %w: it is in a step", messages.ErrBusy)

// sequence is the actor's state. It is single-threaded, and leaves what it has
// to tell the pool in its outbox.
type sequence struct {
	plan   *kind.Plan
	holder *private.Holder
	outbox []any

	private.Content                 // a step reads the tables, so they stand still during one
	prompt          messages.Prompt // without its tokens
	promptLength    int
	step            *pendingStep

	published int // tokens that the prefix index knows of
	// unshared is the index from which nobody else sees the slots of the last
	// block. Writing below it needs the pool's leave.
	unshared int
	pruned   []int // by group, the place below which it is known to hold nothing

	spare      private.Table // for the next state
	stateShown bool          // others may hold the state, so it cannot become the spare
	landmarks  []int         // lengths to checkpoint at, beside the interval's multiples

	awaited   int         // tokens of the prompt that are still to come
	survivors []survivors // by group
	trimmedAt int         // its full places when the policy was last asked
}

// resume starts the sequence on blocks that others may see too.
func (s *sequence) resume(content private.Content, published int) {
	s.Content, s.published, s.stateShown = content, published, true
	s.survivors = make([]survivors, len(s.Tables))
	s.distrust()
}

// distrust forgets what is known of the blocks, after they have changed places.
func (s *sequence) distrust() {
	s.unshared, s.pruned = s.plan.Blocks(len(s.Tokens))*s.plan.BlockSize, make([]int, len(s.Tables))
	s.holder.Holed.Store(runs.Count(s.Runs) < len(s.Tokens))
	for g := range s.survivors {
		s.survivors[g].places, s.survivors[g].scanned = nil, 0
	}
	s.trimmedAt = 0
}

// fork returns a twin on the same blocks. The right to append to the last of
// them stays with the parent.
func (s *sequence) fork() (*sequence, error) {
	if s.step != nil {
		return nil, errInStep
	}
	twin := &sequence{plan: s.plan, holder: private.NewHolder(), prompt: s.prompt, promptLength: s.promptLength, landmarks: slices.Clone(s.landmarks)}
	twin.prompt.Label = ""
	twin.resume(clone(&s.Content), s.published)
	twin.awaited, twin.trimmedAt = s.awaited, s.trimmedAt
	for g := range s.survivors {
		twin.survivors[g].tally = s.survivors[g].tally.Clone()
	}
	s.show(twin.holder, &twin.Content, false)
	return twin, nil
}

// snapshot returns the tokens in a range, held for whoever asked.
func (s *sequence) snapshot(positions messages.Range) (*private.Snapped, error) {
	if s.step != nil {
		return nil, errInStep
	}
	snapped := &private.Snapped{Content: clone(&s.Content), Prompt: s.prompt, Holder: private.NewHolder()}
	from, to := runs.Indices(s.Runs, positions)
	if _, snapped.Runs, _ = runs.Split(s.Runs, from, to); from > 0 {
		snapped.Pristine = 0
	}
	if len(s.plan.States) > 0 && runs.Count(snapped.Runs) < runs.Count(s.Runs) {
		if snapped.State = (private.Table{}); from < to {
			return nil, s.stateError(0)
		}
	}
	vacate(&snapped.Content, s.plan.BlockSize)
	s.show(snapped.Holder, &snapped.Content, true)
	return snapped, nil
}

// suspend returns what it takes to resume the sequence.
func (s *sequence) suspend() (messages.Prompt, error) {
	prompt := s.prompt
	prompt.Tokens, prompt.Keys = slices.Clone(s.Tokens), slices.Clone(prompt.Keys)
	prompt.Granularity.Boundaries = slices.Clone(prompt.Granularity.Boundaries)
	return prompt, s.findable("suspended")
}

// pin checkpoints the sequence and has a holder keep that.
func (s *sequence) pin() (*messages.Pinned, error) {
	if !s.plan.PrefixCache {
		return nil, fmt.Errorf("a sequence cannot be pinned while the prefix cache is off: %w", messages.ErrUnfindable)
	} else if err := s.findable("pinned"); err != nil {
		return nil, err
	}
	s.checkpoint()
	holder := private.NewHolder()
	s.show(holder, &s.Content, true)
	return &messages.Pinned{Tokens: len(s.Tokens), Hold: holder}, nil
}

func (s *sequence) findable(purpose string) error {
	if s.step != nil {
		return errInStep
	} else if s.Pristine < len(s.Tokens) {
		return fmt.Errorf("an edited sequence cannot be %s, nor one that a lossy feature has acted on: %w", purpose, messages.ErrUnfindable)
	}
	return nil
}

// show has the pool open an account for a holder of some of the sequence's content.
func (s *sequence) show(to *private.Holder, content *private.Content, errand bool) {
	s.unshared, s.stateShown = max(s.unshared, len(s.Tokens)), true
	s.tell(&private.Share{
		To: to, Like: s.holder, Errand: errand,
		Length: len(content.Tokens), Tables: append(blockIDs(content.Tables, 0, s.plan.Blocks(len(content.Tokens))), content.State.IDs),
	})
}

// publish offers the first tokens to the prefix cache, as far as they are pristine. It marks the
// prompt's end among them, and any other ends that are given.
func (s *sequence) publish(tokens int, ends ...int) {
	if tokens = min(tokens, s.Pristine); !s.plan.PrefixCache || tokens <= s.published {
		return
	}
	first := s.published / s.plan.BlockSize
	s.tell(&private.Publish{
		Holder: s.holder, First: first, Ends: append(ends, s.promptLength),
		Tokens: slices.Clone(s.Tokens[first*s.plan.BlockSize : tokens]), Tables: blockIDs(s.Tables, first, s.plan.Blocks(tokens)),
	})
	s.published, s.unshared = tokens, max(s.unshared, tokens)
}

func (s *sequence) giveBack(blocks []private.BlockID, worth private.Worth) {
	if blocks = slices.DeleteFunc(blocks, isNoBlock); len(blocks) > 0 {
		s.tell(&private.Return{Holder: s.holder, Blocks: blocks, Worth: worth})
	}
}

func (s *sequence) giveBackAll(blocks map[private.Worth][]private.BlockID) {
	for worth := private.Spent; worth >= private.Lasting; worth-- {
		s.giveBack(blocks[worth], worth)
	}
}

func (s *sequence) tell(message any) { s.outbox = append(s.outbox, message) }
