package llm

import (
	"context"
	"fmt"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// lane is one line of tokens in a job: the prompt, a sample or a beam.
type lane struct {
	tokens []int32 // the context: prompt and answer, less what was shifted out
	drafts []int32 // guesses at what follows
	err    error   // from reading its logits

	// keptAtShift is the length of the head that context shifts have left, or 0 until a shifted context is prefilled.
	keptAtShift int
	shiftedOut  []int32 // by shifts in place, since the context was last prefilled
	backlog     []int32 // in a replay, the tokens that follow the next shift

	// While the job runs.
	sequence *actors.Sequence
	computed int  // tokens that the sequence holds
	evicted  int  // of those
	stepped  bool // since it got the sequence
}

func (j *job) newLane() *lane { return &lane{tokens: slices.Clone(j.prompt)} }

func (l *lane) pending() int { return len(l.tokens) - l.computed }

// shifted reports whether the lane's sequence has been edited, so that nobody can reuse more than its head.
func (l *lane) shifted() bool { return len(l.shiftedOut) > 0 }

// replaying reports whether the lane's next token is known already.
func (l *lane) replaying() bool { return len(l.backlog) > 0 }

// hold gives the lane a sequence instead of the one that it has, if any.
func (l *lane) hold(sequence *actors.Sequence, err error) error {
	l.close()
	if err == nil {
		l.sequence, l.computed = sequence, sequence.Reused()
	}
	return err
}

func (l *lane) close() {
	if l.sequence != nil {
		l.sequence.Close()
	}
	l.sequence, l.computed, l.evicted, l.stepped = nil, 0, 0, false
}

// fork adds a lane that shares another's tokens and blocks.
func (j *job) fork(ctx context.Context, parent *lane) (*lane, error) {
	l := &lane{tokens: slices.Clone(parent.tokens), keptAtShift: parent.keptAtShift}
	j.lanes = append(j.lanes, l)
	return l, j.holdFork(ctx, l, parent)
}

func (j *job) holdFork(ctx context.Context, l, parent *lane) error {
	err := l.hold(parent.sequence.Fork(ctx))
	l.evicted = parent.evicted
	j.forks++
	if err == nil && j.label != "" {
		err = l.sequence.SetLabel(ctx, fmt.Sprintf("%s/%d", j.label, j.forks+1))
	}
	return err
}

// drop ends a lane.
func (j *job) drop(l *lane) {
	l.close()
	j.lanes = slices.DeleteFunc(j.lanes, func(other *lane) bool { return other == l })
}

// close frees the job's memory. Its tokens stay in the prefix cache for as long
// as there is room, heads longer than tails, and open resumes from there.
func (j *job) close() {
	for _, l := range slices.Concat(j.lanes, j.active()) {
		l.close()
	}
	j.trunk = nil
}

// suspend closes a job that is to wait. Its samples come back as far as there is room then.
func (j *job) suspend() {
	j.close()
	for _, l := range j.lanes {
		j.shift.rewind(l)
	}
	j.waves.narrow(j)
	j.prefetch = nil
}

// open gives the job its sequence. Several lanes start as one trunk, so that
// they share their prompt again whatever the cache has kept.
func (j *job) open(ctx context.Context) error {
	first := j.lanes[0]
	if !j.opened {
		j.opened = true
		return first.hold(j.runtime.Open(ctx, j.promptOf(first, first.tokens)))
	}
	if len(j.lanes) == 1 {
		return j.resume(ctx, first)
	}
	common := first.tokens
	for _, l := range j.lanes {
		common = common[:commonPrefix(common, l.tokens[:len(l.tokens)-1])]
		if l.keptAtShift > 0 { // Its scope differs from there on.
			common = common[:min(len(common), l.keptAtShift)]
		}
	}
	j.trunk = &lane{tokens: common}
	if err := j.trunk.hold(j.runtime.Resume(ctx, j.promptOf(j.trunk, common))); err != nil {
		return err
	}
	return j.branchOut(ctx)
}

// resume finds a lane's tokens in the cache, but for the last, which must yield logits.
func (j *job) resume(ctx context.Context, l *lane) error {
	err := l.hold(j.runtime.Resume(ctx, j.promptOf(l, l.tokens)))
	if err != nil || l.pending() > 0 {
		return err
	}
	shorter := j.promptOf(l, l.tokens[:len(l.tokens)-1])
	shorter.Granularity = messages.Granularity{} // All of it has just matched, so no hit can tell more.
	return l.hold(j.runtime.Resume(ctx, shorter))
}

// branchOut replaces a trunk that is computed with the lanes. Each goes on from
// the cache or from the trunk, whichever has more.
func (j *job) branchOut(ctx context.Context) error {
	if j.trunk.pending() > 0 {
		return nil
	}
	for _, l := range j.lanes {
		err := j.resume(ctx, l)
		if err == nil && l.computed <= j.trunk.computed && l.keptAtShift == 0 { // A fork has the trunk's scope.
			err = j.holdFork(ctx, l, j.trunk)
		}
		if err != nil {
			return err
		}
	}
	j.trunk.close()
	j.trunk = nil
	return nil
}

// promptOf returns what to open some of a lane's tokens by. An answer that is computed again is then
// evicted from as it goes, and is not sparse.
func (j *job) promptOf(l *lane, tokens []int32) messages.Prompt {
	if j.chunks.apart {
		tokens = tokens[:min(len(tokens), len(j.prompt))]
	}
	scope := j.scopeOf(l)
	if scope.coarse && len(tokens) == 1 && j.certain {
		tokens = nil // The end of this prompt would confirm a guess at the first token that is scored.
	}
	prompt := scope.prompt(tokens)
	prompt.Label, prompt.Exact, prompt.MemoryOnly = j.label, j.exact, true
	return prompt
}

func (j *job) scopeOf(l *lane) *scope {
	if l.keptAtShift > 0 {
		return new(j.scope.afterShift(l.keptAtShift))
	}
	return &j.scope
}
