// Package scheduler decides which requests run, and how many of their tokens go
// into each step. It sees only counts: the engine does what it decides.
package scheduler

import "slices"

// Job is a request. Its sequences are admitted, preempted and resumed together.
type Job[J any] interface {
	comparable
	// Width returns the most sequences that it will have at once.
	Width() int
	// Demands appends one for each sequence that it has now.
	Demands([]Demand) []Demand
	// Owed returns the bytes, of all groups, that it has yet to take for the
	// tokens that it knows. None are set aside for its answer.
	Owed() int64
	// Awaits reports whether a running job has yet to compute a prefix that this one can reuse.
	Awaits(running J) bool
}

// Limits bound a step.
type Limits struct{ Tokens, Sequences int }

// Scheduler serves jobs strictly in order of arrival, and never preempts the
// oldest, so nobody starves.
type Scheduler[J Job[J]] struct {
	limits Limits
	// Both in order of arrival; all that run came before all that wait.
	running, waiting []J
	pressure         pressure

	shares  []Share[J] // the last plan
	demands []Demand   // scratch
}

// pressure is what shortages have taught. It lasts until a running job leaves.
type pressure struct {
	full     bool // nobody is admitted
	noDrafts bool
	tokens   int // a step's limit, if not 0
}

// New returns a scheduler without jobs.
func New[J Job[J]](limits Limits) *Scheduler[J] { return &Scheduler[J]{limits: limits} }

// Running returns the admitted jobs, oldest first, until the next change.
func (s *Scheduler[J]) Running() []J { return s.running }

// Waiting returns the others likewise.
func (s *Scheduler[J]) Waiting() []J { return s.waiting }

// Add puts jobs at the end of the queue.
func (s *Scheduler[J]) Add(jobs ...J) { s.waiting = append(s.waiting, jobs...) }

// Remove forgets a job, whether it runs or waits.
func (s *Scheduler[J]) Remove(job J) {
	if i := slices.Index(s.running, job); i >= 0 {
		s.running, s.pressure = slices.Delete(s.running, i, i+1), pressure{}
	} else if i := slices.Index(s.waiting, job); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
		s.pressure.full = s.pressure.full && i > 0 // The next may fit.
	}
}

// Next returns the job whose turn it is, if the next step has a place for it. A
// job that starts no sooner than it can be computed finds the most in the cache.
func (s *Scheduler[J]) Next() (job J, ok bool) {
	if len(s.waiting) == 0 {
		return job, false
	}
	job = s.waiting[0]
	if len(s.running) == 0 {
		return job, true
	}
	if s.pressure.full || slices.ContainsFunc(s.running, job.Awaits) {
		return job, false
	}
	width, pending := job.Width(), 0
	for _, other := range s.running {
		width += other.Width()
		s.demands = other.Demands(s.demands[:0])
		for _, demand := range s.demands {
			pending += demand.Pending
		}
	}
	// With a token for every sequence, decodes can never crowd out a prompt.
	return job, width <= min(s.limits.Sequences, s.limits.Tokens) && pending < s.tokens()
}

// Admit runs the job that Next returned, if the available bytes cover what it and
// all others are owed. One that would be alone may always try.
func (s *Scheduler[J]) Admit(available int64) bool {
	job := s.waiting[0]
	for _, other := range s.running {
		available -= other.Owed()
	}
	if len(s.running) > 0 && job.Owed() > available {
		s.pressure.full = true
		return false
	}
	s.running, s.waiting = append(s.running, job), slices.Delete(s.waiting, 0, 1)
	return true
}

// Remedy is an answer to a shortage of memory.
type Remedy int

// The remedies.
const (
	Retry   Remedy = iota // The next plan is smaller.
	Preempt               // The job waits again, first in line: free its memory.
	GiveUp                // The job is alone, and has no room for one more token.
)

// Relieve says what to do when the last plan did not fit. Drafts go first, then
// the newest job. One that is alone gets shorter chunks, which lets its windows
// prune sooner.
func (s *Scheduler[J]) Relieve() (Remedy, J) {
	var tokens, drafts int
	for _, share := range s.shares {
		tokens, drafts = tokens+share.Tokens, drafts+share.Drafts
	}
	last := len(s.running) - 1
	newest := s.running[last]
	switch {
	case drafts > 0:
		s.pressure.noDrafts = true
	case last > 0:
		s.running, s.waiting = slices.Delete(s.running, last, last+1), slices.Insert(s.waiting, 0, newest)
		s.pressure.full = true
		return Preempt, newest
	case tokens > 1:
		s.pressure.tokens, s.pressure.full = tokens/2, true
	default:
		return GiveUp, newest
	}
	return Retry, newest
}
