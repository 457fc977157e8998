package seqactor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var errInStep = fmt.Errorf("the sequence is %w: it is in a step", messages.ErrBusy)

// sequence is the actor's state. It is single-threaded, and leaves what it has
// to tell the pool in its outbox.
type sequence struct {
	plan   *layout.Plan
	holder *private.Holder
	outbox []any

	private.Content
	prompt       messages.Prompt // without its tokens; Remaining counts those that are still to come
	promptLength int
	spanKeys     []messages.Key // of the prompt's spans
	gridLeads    []int
	step         *pendingStep // nil between steps

	published int // tokens that the prefix index knows of
	// ownFrom is the index from which nobody else sees the slots of the last block. Writing
	// below it may need a copy, so the pool must be asked.
	ownFrom     int
	prunedBelow []int // by group: all logical blocks below this one are pruned
	holes       bool  // whether it has holes, as last reported to the pool

	resumePoints []int // lengths to keep checkpoints at, besides the interval's multiples
	branches     []int // the resume points not yet reached at which prompts branch

	evicting   []evictingGroup // by KV group
	overBudget bool            // the policy must choose blocks before the next step
	evictedAt  int             // its count of full blocks when the policy was last asked
}

// newSequence returns a sequence on blocks that others may see too. Its unedited tokens are published.
func newSequence(plan *layout.Plan, from *private.Snapshot) *sequence {
	s := &sequence{
		plan: plan, holder: from.Holder, Content: from.Content, prompt: from.Prompt, published: from.Unedited,
		evicting: make([]evictingGroup, len(from.Tables)),
		spanKeys: private.SpanKeys(from.Prompt.Keys), gridLeads: gridLeads(from.Prompt.Grids),
	}
	if s.prompt.Remaining > 0 {
		s.promptLength = len(s.Tokens) + s.prompt.Remaining
	}
	s.resetBookkeeping()
	return s
}

// opened returns a sequence on the cached prefix of a prompt.
func opened(plan *layout.Plan, holder *private.Holder, prompt messages.Prompt, m *private.Matched) *sequence {
	from := &private.Snapshot{Holder: holder, Prompt: prompt}
	from.Content = private.Content{
		Tokens: slices.Clone(prompt.Tokens[:m.Length]), Tables: m.Tables, State: m.State, Unedited: m.Length,
	}
	if m.Length > 0 {
		from.Runs = []run{{Count: m.Length}}
	}
	from.Prompt.Tokens = nil
	from.Prompt.Remaining += len(prompt.Tokens) - m.Length

	s := newSequence(plan, from)
	s.promptLength = len(prompt.Tokens) + prompt.Remaining
	s.planResumePoints(m)
	return s
}

// resetBookkeeping resets all that is derived from the tables, after they have changed.
func (s *sequence) resetBookkeeping() {
	s.ownFrom = s.plan.Blocks(len(s.Tokens)) * s.plan.BlockSize
	s.prunedBelow = make([]int, len(s.Tables))
	s.setHoles(runs.Count(s.Runs) < len(s.Tokens))
	for g := range s.evicting {
		s.evicting[g].held, s.evicting[g].scanned = nil, 0
	}
	s.overBudget, s.evictedAt = false, 0
}

func (s *sequence) setHoles(holes bool) {
	if holes != s.holes {
		s.holes = holes
		s.tell(&private.SetHoles{Holder: s.holder, Holes: holes})
	}
}

func (s *sequence) label() string { return cmp.Or(s.prompt.Label, "#"+strconv.Itoa(s.holder.Number)) }

func (s *sequence) giveBack(blocks []private.BlockID, priority private.Priority) {
	blocks = slices.DeleteFunc(blocks, isNoBlock)
	if len(blocks) > 0 {
		s.tell(&private.Return{Holder: s.holder, Blocks: blocks, Priority: priority})
	}
}

// byPriority collects blocks to give back.
type byPriority [private.Unneeded + 1][]private.BlockID

func (s *sequence) giveBackAll(blocks *byPriority) {
	for priority, ids := range slices.Backward(blocks[:]) {
		s.giveBack(ids, private.Priority(priority))
	}
}

func (s *sequence) tell(message any) { s.outbox = append(s.outbox, message) }
