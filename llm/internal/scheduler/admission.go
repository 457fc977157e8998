package scheduler

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// Memory goes to jobs in one fair order. A job may preempt those after it, and the first is never
// preempted, so somebody always advances. Jobs of equal rank stand in the order of their
// deadlines: the step of their arrival plus their length.

// minTimeSlice is the fewest decodes after which a job's deadline moves on, which lets waiting jobs take its
// memory. A longer job gets one decode for each token that it had when the slice began, to pay for its recompute.
const minTimeSlice = 256

// countDecode counts a step with a decode of a job.
func (s *Scheduler[J]) countDecode(e *entry[J]) {
	e.decodesLeft--
	if e.decodesLeft == 0 {
		s.setDeadline(e)
		s.Reconsider()
	}
}

func (s *Scheduler[J]) setDeadline(e *entry[J]) {
	length := e.job.Length()
	e.deadline = s.steps + int64(length)
	e.decodesLeft = max(minTimeSlice, length)
}

// order returns all jobs in their order for memory. It ranks each among its user's, then among its
// class's, then among its tenant's; so every group's first comes before any group's second. Paused jobs are last.
func (s *Scheduler[J]) order() []*entry[J] {
	type group struct {
		tenant *tenant
		class  int
		user   *user
	}
	type ranked struct {
		*entry[J]
		group
		rank int
	}
	var jobs []ranked
	var paused []*entry[J]
	for _, e := range slices.Concat(s.admitted, s.waiting) {
		if e.paused {
			paused = append(paused, e)
		} else {
			jobs = append(jobs, ranked{entry: e, group: group{e.tenant, sizeClass(e.job.Length()), e.user}})
		}
	}

	byRank := func(a, b ranked) int {
		return cmp.Or(
			cmp.Compare(a.rank, b.rank),
			cmp.Compare(a.deadline, b.deadline),
			cmp.Compare(a.arrival, b.arrival),
		)
	}
	byPriority := func(a, b ranked) int { return cmp.Or(cmp.Compare(a.Priority, b.Priority), byRank(a, b)) }
	rankWithin := func(key func(group) group, compare func(a, b ranked) int) {
		slices.SortFunc(jobs, compare)
		counts := map[group]int{}
		for i := range jobs {
			jobs[i].rank = counts[key(jobs[i].group)]
			counts[key(jobs[i].group)]++
		}
	}
	rankWithin(func(g group) group { return g }, byPriority)
	rankWithin(func(g group) group { return group{tenant: g.tenant, class: g.class} }, byPriority)
	rankWithin(func(g group) group { return group{tenant: g.tenant} }, byRank)
	slices.SortFunc(jobs, byRank)

	order := make([]*entry[J], 0, len(jobs)+len(paused))
	for _, job := range jobs {
		order = append(order, job.entry)
	}
	return append(order, paused...)
}

// notePauses asks every job whether it is paused.
func (s *Scheduler[J]) notePauses() {
	changed := false
	for _, e := range s.entries {
		paused := e.job.Paused()
		changed = changed || paused != e.paused
		e.paused = paused
	}
	if changed || !s.anyActive() {
		s.Reconsider()
	}
}

func (s *Scheduler[J]) anyActive() bool {
	return slices.ContainsFunc(s.admitted, func(e *entry[J]) bool { return !e.paused })
}

// Candidates yields the waiting jobs to call Admit with, in order. A job overtakes one
// that is blocked on memory only if it has fewer tokens. Call it before every step.
func (s *Scheduler[J]) Candidates() iter.Seq[J] {
	return func(yield func(J) bool) {
		s.notePauses()
		if !slices.ContainsFunc(s.waiting, func(e *entry[J]) bool { return !e.blocked && !e.paused }) {
			return
		}
		waiting := map[*entry[J]]bool{}
		for _, e := range s.waiting {
			waiting[e] = !e.paused
		}
		shortestBlocked := math.MaxInt
		for _, e := range s.order() {
			if !waiting[e] || e.job.Length() >= shortestBlocked {
				continue
			}
			if !e.blocked && !s.awaits(e) && !yield(e.job) {
				return
			}
			if e.blocked {
				shortestBlocked = e.job.Length()
			}
		}
	}
}

// awaits reports whether a job should wait for a prefix that another is computing. It does not wait
// for a job that sat out the last step, unless its own size class and priority would fare no better.
func (s *Scheduler[J]) awaits(e *entry[J]) bool {
	class := sizeClass(e.job.Length())
	return slices.ContainsFunc(s.admitted, func(other *entry[J]) bool {
		alike := sizeClass(other.job.Length()) <= class && other.Priority <= e.Priority
		return !other.paused && (!other.idle || alike) && e.job.Awaits(other.job)
	})
}

// Spare returns how many more sequences should be admitted, and what the admitted jobs leave of
// the available bytes. Beyond twice what a step takes, sequences would mostly wait for their turns.
func (s *Scheduler[J]) Spare(available int64) (sequences int, bytes int64) {
	sequences = min(2*s.limits.Sequences, cmp.Or(s.limits.Admitted, math.MaxInt))
	for _, e := range s.admitted {
		sequences -= e.job.Width()
	}
	return sequences, available - owed(s.admitted)
}

func owed[J Job[J]](entries []*entry[J]) (bytes int64) {
	for _, e := range entries {
		bytes += e.job.Owed()
	}
	return bytes
}

// Decision is the scheduler's answer to a job that wants memory.
type Decision int

// The decisions.
const (
	Start   Decision = iota // The job is admitted.
	Wait                    // It is not, for now.
	Preempt                 // The job that is returned waits again: free its memory, and try once more.
	Retry                   // The next plan is smaller.
	GiveUp                  // The job that is returned is alone, and has no room for one more token.
)

// Admit starts a candidate, if the available bytes cover what it and all others are owed. One that would
// be alone may always try. If preempting jobs that come after it would make room, the last of those goes.
func (s *Scheduler[J]) Admit(job J, available int64) (Decision, J) {
	e := s.entries[job]
	sequences := cmp.Or(s.limits.Admitted, math.MaxInt) - job.Width()
	for _, other := range s.admitted {
		sequences -= other.job.Width()
	}
	bytes := available - owed(s.admitted) - job.Owed()
	if len(s.admitted) == 0 || sequences >= 0 && bytes >= 0 {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *entry[J]) bool { return other == e })
		s.admitted = append(s.admitted, e)
		s.pressure, e.idle = pressure{}, false
		return Start, job
	}

	order := s.order()
	victims := s.admittedAmong(order[slices.Index(order, e)+1:])
	for _, victim := range victims {
		sequences += victim.job.Width()
		bytes += victim.job.Held() + victim.job.Owed()
	}
	if len(victims) < len(s.admitted) && (sequences < 0 || bytes < 0) {
		e.blocked = true
		return Wait, job
	}
	victim := victims[len(victims)-1]
	s.preempt(victim)
	return Preempt, victim.job
}

func (s *Scheduler[J]) admittedAmong(entries []*entry[J]) []*entry[J] {
	admitted := map[*entry[J]]bool{}
	for _, e := range s.admitted {
		admitted[e] = true
	}
	return slices.DeleteFunc(entries, func(e *entry[J]) bool { return !admitted[e] })
}

func (s *Scheduler[J]) preempt(e *entry[J]) {
	s.admitted = slices.DeleteFunc(s.admitted, func(other *entry[J]) bool { return other == e })
	s.waiting = append(s.waiting, e)
	e.blocked = true
}

// Relieve says what to do when the last plan did not fit. Drafts go first, then the last job in the
// order. One that is alone gets shorter chunks, which lets its windows prune sooner.
func (s *Scheduler[J]) Relieve() (Decision, J) {
	var tokens, drafts int
	for _, share := range s.shares {
		tokens += share.Tokens
		drafts += share.Drafts
	}
	admitted := s.admittedAmong(s.order())
	last := admitted[len(admitted)-1]
	switch {
	case drafts > 0:
		s.pressure.noDrafts = true
	case len(admitted) > 1:
		s.preempt(last)
		return Preempt, last.job
	case tokens > 1 && (len(s.shares) > 1 || !s.shares[0].demand.Span):
		s.pressure.tokens = tokens / 2
	default:
		return GiveUp, last.job
	}
	return Retry, last.job
}
