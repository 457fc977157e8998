package llm

import (
	"context"
	"fmt"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// branch is one sequence of a job: the prompt, a sample, a beam, or a text to embed or rerank.
type branch struct {
	tokens []int32 // the context: prompt and answer, less what was shifted out
	drafts []int32 // speculative tokens that may follow
	guess  guesser // if set, the draft model chooses the drafts, and they are placeholders until then
	err    error   // from its last step; it fails the job
	number int     // among the job's branches, from 2 in order of forking; 0 for the first
	text   int     // its index in the job's textList, if that has one

	// keptAtShift is the number of leading tokens that context shifts keep. It is 0 until a shifted context
	// has been prefilled.
	keptAtShift int
	shiftedOut  []int32 // tokens removed by in-place shifts since the context was last prefilled
	backlog     []int32 // in a replay, the tokens that follow the next shift

	// While the job runs.
	sequence *actors.Sequence
	computed int  // tokens that the sequence holds
	evicted  int  // computed tokens that an eviction policy has dropped
	stepped  bool // it has committed a step since it got the sequence
}

func (j *job) newBranch() *branch { return &branch{tokens: slices.Clone(j.prompt)} }

// pending returns the number of tokens that are known but not computed yet.
func (br *branch) pending() int { return len(br.tokens) - br.computed }

// shifted reports whether the branch's sequence has been edited, so that nobody can reuse more than its head.
func (br *branch) shifted() bool { return len(br.shiftedOut) > 0 }

// replaying reports whether the branch's next token is known already.
func (br *branch) replaying() bool { return len(br.backlog) > 0 }

// hold takes the results of Open, Resume or Fork, and replaces the branch's sequence with the new one.
func (br *branch) hold(sequence *actors.Sequence, err error) error {
	br.close()
	if err == nil {
		br.sequence, br.computed = sequence, sequence.Reused()
	}
	return err
}

func (br *branch) close() {
	if br.sequence != nil {
		br.sequence.Close()
	}
	br.sequence, br.computed, br.evicted, br.stepped = nil, 0, 0, false
}

// fork adds a branch that shares another's tokens and blocks.
func (j *job) fork(ctx context.Context, parent *branch) (*branch, error) {
	j.forks++
	br := &branch{tokens: slices.Clone(parent.tokens), keptAtShift: parent.keptAtShift, number: j.forks + 1}
	j.branches = append(j.branches, br)
	return br, j.holdFork(ctx, br, parent)
}

func (j *job) holdFork(ctx context.Context, br, parent *branch) error {
	err := br.hold(parent.sequence.Fork(ctx))
	br.evicted = parent.evicted
	if err == nil && j.label != "" {
		err = br.sequence.SetLabel(ctx, j.labelOf(br))
	}
	return err
}

// labelOf returns the label of a branch's sequence, which stays the same when the branch is preempted.
func (j *job) labelOf(br *branch) string {
	if j.label == "" || br.number == 0 {
		return j.label
	}
	return fmt.Sprintf("%s/%d", j.label, br.number)
}

// drop ends a branch.
func (j *job) drop(br *branch) {
	br.close()
	j.branches = slices.DeleteFunc(j.branches, func(other *branch) bool { return other == br })
}

// close frees the job's memory. Its blocks stay in the prefix cache until they are evicted, last blocks
// first, and open resumes from what is left.
func (j *job) close() {
	for _, br := range slices.Concat(j.branches, j.active()) {
		br.close()
	}
	j.trunk = nil
}

// suspend closes a job that goes back to the queue. On readmission its wave is widened again to what fits.
func (j *job) suspend() {
	j.close()
	for _, br := range j.branches {
		j.shift.rewind(br)
	}
	j.waves.narrow(j)
	j.prefetch = nil
}

// open gives the job its sequence. Several branches start as one trunk, so that
// they share their prompt again whatever the cache has kept.
func (j *job) open(ctx context.Context) error {
	if j.texts != nil {
		return j.texts.open(ctx, j)
	}
	first := j.branches[0]
	if !j.opened {
		j.opened = true
		return first.hold(j.runtime.Open(ctx, j.promptOf(first, first.tokens)))
	}
	if len(j.branches) == 1 {
		return j.resume(ctx, first)
	}
	common := first.tokens
	for _, br := range j.branches {
		common = common[:commonPrefix(common, br.tokens[:len(br.tokens)-1])]
		if br.keptAtShift > 0 { // Its scope differs from there on.
			common = common[:min(len(common), br.keptAtShift)]
		}
	}
	j.trunk = &branch{tokens: common}
	if err := j.trunk.hold(j.runtime.Resume(ctx, j.promptOf(j.trunk, common))); err != nil {
		return err
	}
	return j.branchOut(ctx)
}

// resume reopens a branch from the prefix cache. It leaves at least the last token to compute, for its logits.
func (j *job) resume(ctx context.Context, br *branch) error {
	err := br.hold(j.runtime.Resume(ctx, j.promptOf(br, br.tokens)))
	if err != nil || br.pending() > 0 {
		return err
	}
	shorter := j.promptOf(br, br.tokens[:len(br.tokens)-1])
	shorter.Granularity = messages.Granularity{} // All of it has just matched, so an exact hit reveals nothing.
	return br.hold(j.runtime.Resume(ctx, shorter))
}

// branchOut replaces a trunk that is computed with the branches. Each goes on from
// the cache or from the trunk, whichever has more.
func (j *job) branchOut(ctx context.Context) error {
	if j.trunk.pending() > 0 {
		return nil
	}
	for _, br := range j.branches {
		err := j.resume(ctx, br)
		if err == nil && br.computed <= j.trunk.computed && br.keptAtShift == 0 { // A fork has the trunk's scope.
			err = j.holdFork(ctx, br, j.trunk)
		}
		if err != nil {
			return err
		}
	}
	j.trunk.close()
	j.trunk = nil
	return nil
}

// promptOf returns the prompt that opens a sequence for some of a branch's tokens. Under a lossy feature it
// leaves out the answer, so that a recomputed answer is subject to eviction and not to sparse prefill.
func (j *job) promptOf(br *branch, tokens []int32) messages.Prompt {
	if j.chunks.apart {
		tokens = tokens[:min(len(tokens), len(j.prompt))]
	}
	scope := j.scopeOf(br)
	if scope.coarse && len(tokens) == 1 && j.certain {
		tokens = nil // The end of this prompt would confirm a guess at the first token that is scored.
	}
	prompt := scope.prompt(tokens)
	prompt.Label, prompt.Exact, prompt.MemoryOnly = j.labelOf(br), j.exact, true
	prompt.Remaining = max(j.promptEnd-len(tokens), 0)
	return prompt
}

func (j *job) scopeOf(br *branch) *scope {
	if br.keptAtShift > 0 {
		return new(j.scope.afterShift(br.keptAtShift))
	}
	return &j.scope
}
