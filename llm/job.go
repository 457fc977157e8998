package llm

import (
	"context"
	"iter"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/internal/scheduler"
)

// job is a request in the engine, which owns all of it but the outbox.
type job struct {
	ctx      context.Context
	runtime  *actors.Runtime
	prompt   []int32
	scope    scope
	owner    scheduler.Owner
	label    string
	forks    int  // so far
	shares   bool // through the prefix cache
	exact    bool // exempt from the lossy features
	certain  bool // its drafts are no guesses
	chunks   chunking
	shift    *shift // nil without ContextShift
	strategy strategy
	waves    *waves // of its samples, if it has any

	hasFolder bool      // the model has a cache folder
	prefetch  *prefetch // of that, since the job last had memory

	// It starts with one lane, for the prompt, and is done when it has none.
	lanes []*lane
	// trunk computes what several lanes have in common, after a preemption.
	trunk *lane

	opened, begun bool // ever; it has begun with its first step
	started       time.Time
	usage         Usage   // of the prompt
	out           []Token // not delivered yet
	outbox        outbox
}

// strategy is what a job does with logits: sampling, beam search, or nothing.
type strategy interface {
	// width returns the most lanes that the job has from now on.
	width() int
	// read takes the logits after a lane's last token and after each draft in the
	// step, and returns how many drafts were right. Lanes are read concurrently.
	read(s *sampler, j *job, l *lane, logits iter.Seq[[]float32]) (accepted int, err error)
	// advance follows each step. It extends, forks and ends the lanes that were read.
	advance(ctx context.Context, j *job) error
	// cut ends the answers where they are, and reports whether they had begun.
	cut(j *job) bool
}

// active returns the lanes that have a sequence while the job runs.
func (j *job) active() []*lane {
	if j.trunk != nil {
		return []*lane{j.trunk}
	}
	return j.lanes
}

func (j *job) advance(ctx context.Context) error {
	if j.trunk != nil {
		return j.branchOut(ctx)
	}
	for _, l := range j.lanes {
		if l.err != nil {
			return l.err
		}
		if err := j.shift.replay(ctx, j, l); err != nil {
			return err
		}
	}
	return j.strategy.advance(ctx, j)
}

func (j *job) deliver(err error) {
	if len(j.out) > 0 || err != nil {
		j.outbox.put(j.out, err)
		j.out = j.out[:0]
	}
}

// Owner implements scheduler.Job.
func (j *job) Owner() scheduler.Owner { return j.owner }

// Length implements scheduler.Job.
func (j *job) Length() int { return len(j.lanes[0].tokens) }

// Paused implements scheduler.Job.
func (j *job) Paused() bool { return j.outbox.full.Load() }

// Width implements scheduler.Job.
func (j *job) Width() int { return j.strategy.width() }

// Demands implements scheduler.Job.
func (j *job) Demands(demands []scheduler.Demand) []scheduler.Demand {
	for _, l := range j.active() {
		demand := scheduler.Demand{Prompt: l.computed < len(j.prompt) && l.keptAtShift == 0 && !l.shifted()}
		demand.Pending, demand.Whole = j.chunks.next(l, len(j.prompt))
		if demand.Pending == l.pending() && !l.replaying() {
			demand.Drafts = len(l.drafts)
		}
		demands = append(demands, demand)
	}
	return demands
}

// Held implements scheduler.Job. Its lanes share their prompt.
func (j *job) Held() int64 {
	bytes, active := j.runtime.Bytes, j.active()
	held := bytes(active[0].computed)
	for _, l := range active[1:] {
		held += max(bytes(l.computed)-bytes(len(j.prompt)), 0) + forkBytes(j.runtime)
	}
	return held
}

// Owed implements scheduler.Job.
func (j *job) Owed() int64 {
	bytes, active := j.runtime.Bytes, j.active()
	owed := int64(j.Width()-len(active)) * forkBytes(j.runtime)
	for _, l := range active {
		owed += bytes(len(l.tokens)) - bytes(l.computed)
		if l.computed > 0 && !l.stepped {
			owed += forkBytes(j.runtime) // It shares its last blocks and its state with the cache.
		}
	}
	if j.trunk != nil {
		for _, l := range j.lanes {
			owed += bytes(len(l.tokens)) - bytes(len(j.trunk.tokens))
		}
	}
	return owed
}

// forkBytes returns what a fork takes for its first token: a block in each group, and state.
func forkBytes(runtime *actors.Runtime) int64 { return runtime.Bytes(1) }
