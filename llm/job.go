package llm

import (
	"context"
	"iter"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/messages"
)

// job is a request in the engine. Only the engine's goroutine touches it, except for the outbox.
type job struct {
	ctx      context.Context
	runtime  *actors.Runtime
	prompt   []int32
	scope    scope
	owner    scheduler.Owner
	label    string
	forks    int  // made so far; numbers their labels
	shares   bool // the prefix cache is on
	exact    bool // exempt from the lossy features
	certain  bool // its drafts are given tokens to score, so all are accepted
	chunks   chunking
	shift    *shift // nil without ContextShift
	strategy strategy
	waves    *waves    // of its samples, if it has any
	texts    *textList // its strategy, if it embeds or reranks; prompt and scope are then of the wave's first text

	// promptEnd, if above 0, is where the cache is told that the prompt ends. A hit may end there for anyone.
	promptEnd int

	hasFolder bool            // the model has a cache folder
	source    messages.Source // of the prompt's blocks, until it has been asked
	prefetch  *prefetch       // the read of those two since the job last had memory, or nil
	// onlyFetches, if set, is a prompt that the job prefetches. It ends after that, and is never admitted.
	onlyFetches *messages.Prompt

	// It starts with one branch, for the prompt, and is done when it has none.
	branches []*branch
	// trunk computes what several branches have in common, after a preemption.
	trunk *branch

	opened  bool // it has had a sequence
	begun   bool // it has been in a step
	started time.Time
	usage   Usage   // of the prompt
	out     []Token // not delivered yet
	outbox  outbox
}

// strategy is what a job does with logits: sampling, beam search, or nothing. Where a model embeds or
// reranks, a text's output stands in for them.
type strategy interface {
	// width returns the most branches that the job has from now on.
	width() int
	// read takes the logits after a branch's last token and after each draft in the
	// step, and returns how many drafts were right. Branches are read concurrently.
	read(s *sampler, j *job, br *branch, logits iter.Seq[[]float32]) (accepted int, err error)
	// advance follows each step. It extends, forks and ends the branches that were read.
	advance(ctx context.Context, j *job) error
	// cut ends the answers where they are, and reports whether they had begun.
	cut(j *job) bool
}

// active returns the branches that have a sequence while the job runs.
func (j *job) active() []*branch {
	if j.trunk != nil {
		return []*branch{j.trunk}
	}
	return j.branches
}

// advance readies the job for its next step, after one has been committed.
func (j *job) advance(ctx context.Context) error {
	for _, br := range j.active() {
		if br.err != nil {
			return br.err
		}
	}
	if j.trunk != nil {
		return j.branchOut(ctx)
	}
	for _, br := range j.branches {
		if err := j.shift.replay(ctx, j, br); err != nil {
			return err
		}
	}
	return j.strategy.advance(ctx, j)
}

// deliver hands the new tokens to the reader. An error, io.EOF included, ends the stream.
func (j *job) deliver(err error) {
	if len(j.out) > 0 || err != nil {
		j.outbox.put(j.out, err)
		j.out = j.out[:0]
	}
}

// Owner implements scheduler.Job.
func (j *job) Owner() scheduler.Owner { return j.owner }

// Length implements scheduler.Job.
func (j *job) Length() int { return len(j.branches[0].tokens) }

// Paused implements scheduler.Job.
func (j *job) Paused() bool { return j.outbox.full.Load() }

// Width implements scheduler.Job.
func (j *job) Width() int { return j.strategy.width() }

// Demands implements scheduler.Job.
func (j *job) Demands(demands []scheduler.Demand) []scheduler.Demand {
	for _, br := range j.active() {
		if j.texts != nil {
			span := j.texts.model.weights.Encoder
			demands = append(demands, scheduler.Demand{Pending: br.pending(), Prompt: true, Span: span})
			continue
		}
		demand := scheduler.Demand{Prompt: br.computed < len(j.prompt) && br.keptAtShift == 0 && !br.shifted()}
		demand.Pending, demand.Whole = j.chunks.next(br, len(j.prompt))
		if demand.Pending == br.pending() && !br.replaying() {
			demand.Drafts = len(br.drafts)
			if br.lags() { // Its second token counts as a draft, so that the scheduler still sees a decode.
				demand.Pending--
				demand.Drafts++
			}
		}
		demands = append(demands, demand)
	}
	return demands
}

// Held implements scheduler.Job. Its branches share their prompt.
func (j *job) Held() int64 {
	bytes := j.runtime.Bytes
	active := j.active()
	held := bytes(active[0].computed)
	for _, br := range active[1:] {
		held += max(bytes(br.computed)-bytes(len(j.prompt)), 0) + forkBytes(j.runtime)
	}
	return held
}

// Owed implements scheduler.Job.
func (j *job) Owed() int64 {
	bytes := j.runtime.Bytes
	active := j.active()
	owed := int64(j.Width()-len(active)) * forkBytes(j.runtime)
	for _, br := range active {
		owed += bytes(len(br.tokens)) - bytes(br.computed)
		if br.computed > 0 && !br.stepped {
			owed += forkBytes(j.runtime) // It shares its last blocks and its state with the cache.
		}
	}
	if j.trunk != nil {
		for _, br := range j.branches {
			owed += bytes(len(br.tokens)) - bytes(len(j.trunk.tokens))
		}
	}
	return owed
}

// forkBytes returns the bytes that a fork takes for its first token: a block in each group, and state.
func forkBytes(runtime *actors.Runtime) int64 { return runtime.Bytes(1) }
