// Package scheduler decides which requests hold cache memory, and how many of their tokens go
// into each step. It sees only counts: the engine does what it decides.
//
// It is fair at every level: among tenants, within a tenant among size classes, then by priority,
// among users, and among a user's requests. Size classes keep short requests from queueing behind
// long ones.
package scheduler

import (
	"math/bits"
	"slices"
)

// Owner says whose a job is.
type Owner struct {
	Tenant, User string
	Priority     int // among the tenant's jobs; lower goes first
}

// Job is a request. Its sequences are admitted, preempted and resumed together.
type Job[J any] interface {
	comparable
	// Owner never changes.
	Owner() Owner
	// Length returns the tokens in its first sequence, computed or not.
	Length() int
	// Width returns the most sequences that it will have at once.
	Width() int
	// Paused reports whether it wants no steps for now.
	Paused() bool
	// Demands appends a Demand for each sequence that it has now.
	Demands([]Demand) []Demand
	// Held returns about the bytes that preempting it would free.
	Held() int64
	// Owed returns the bytes, of all groups, that it has yet to take for the
	// tokens that it knows. None are set aside for its answer.
	Owed() int64
	// Awaits reports whether an admitted job has yet to compute a prefix that this one can reuse.
	Awaits(admitted J) bool
}

// Limits bound a step, and what is admitted.
type Limits struct {
	Tokens, Sequences int // in a step
	Drafts            int // among a step's tokens; each needs a row of logits
	Admitted          int // sequences that hold memory; 0 leaves that to the budget
}

// Scheduler has two decisions to make. Admission gives a job cache memory, and changes seldom,
// as a preempted job may have to compute its tokens again. Planning gives admitted jobs their turns
// in steps: one that sits a step out keeps its memory, and so loses nothing.
type Scheduler[J Job[J]] struct {
	limits  Limits
	entries map[J]*entry[J]
	tenants map[string]*tenant

	admitted, waiting []*entry[J]
	pressure          pressure

	steps int64 // planned so far; deadlines are in these
	clock int64 // counts arrivals and turns

	shares  []Share[J] // the last plan
	demands []Demand   // scratch
}

// entry is the scheduler's record of a job.
type entry[J any] struct {
	job J
	Owner
	tenant *tenant
	user   *user

	arrival int64 // on the clock
	turn    int64 // on the clock, of its last decode
	turns   int   // decodes so far, of any of its sequences

	deadline    int64 // a step number; of two jobs of equal rank, the earlier gets memory first
	decodesLeft int   // steps with a decode that are left in its time slice
	idle        bool  // the last plan had none of its tokens
	paused      bool  // when last asked
	blocked     bool  // memory was too short for it, and none has come free since
}

// A tenant or user exists while it has jobs. Its turn is the clock's value when it was last served.
type tenant struct {
	turn    int64
	classes [classes]struct{ turn, turns int64 }
	users   map[string]*user
}

type user struct {
	turn int64
	jobs int
}

// classes is the number of size classes.
const classes = 16

// sizeClass returns 0 for one token, 1 for under 64 tokens, and one more for every factor of four.
func sizeClass(tokens int) int {
	if tokens <= 1 {
		return 0
	}
	return min(1+(bits.Len(uint(tokens/64))+1)/2, classes-1)
}

// pressure is the limits that shortages have imposed. They last until the admitted jobs change.
type pressure struct {
	noDrafts bool
	tokens   int // the most tokens in a step, if not 0
}

// New returns a scheduler without jobs.
func New[J Job[J]](limits Limits) *Scheduler[J] {
	return &Scheduler[J]{limits: limits, entries: map[J]*entry[J]{}, tenants: map[string]*tenant{}}
}

// Admitted returns the jobs that hold memory, in order of admission.
func (s *Scheduler[J]) Admitted() []J { return jobsOf(s.admitted) }

// Waiting returns the jobs that wait for memory.
func (s *Scheduler[J]) Waiting() []J { return jobsOf(s.waiting) }

func jobsOf[J any](entries []*entry[J]) []J {
	jobs := make([]J, len(entries))
	for i, e := range entries {
		jobs[i] = e.job
	}
	return jobs
}

func (s *Scheduler[J]) tick() int64 {
	s.clock++
	return s.clock
}

// Add queues jobs. A tenant or user that is new takes its turn after those that are there.
func (s *Scheduler[J]) Add(jobs ...J) {
	for _, job := range jobs {
		owner := job.Owner()
		if s.tenants[owner.Tenant] == nil {
			s.tenants[owner.Tenant] = &tenant{turn: s.tick(), users: map[string]*user{}}
		}
		t := s.tenants[owner.Tenant]
		if t.users[owner.User] == nil {
			t.users[owner.User] = &user{turn: s.tick()}
		}
		e := &entry[J]{job: job, Owner: owner, tenant: t, user: t.users[owner.User], arrival: s.tick()}
		e.user.jobs++
		e.turn = e.arrival
		s.setDeadline(e)
		s.entries[job] = e
		s.waiting = append(s.waiting, e)
	}
}

// Remove forgets a job, whether it is admitted or waits.
func (s *Scheduler[J]) Remove(job J) {
	e := s.entries[job]
	if i := slices.Index(s.admitted, e); i >= 0 {
		s.admitted = slices.Delete(s.admitted, i, i+1)
		s.Reconsider()
	} else {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *entry[J]) bool { return other == e })
	}
	delete(s.entries, job)
	e.user.jobs--
	if e.user.jobs == 0 {
		delete(e.tenant.users, e.User)
	}
	if len(e.tenant.users) == 0 {
		delete(s.tenants, e.Tenant)
	}
}

// Requeue has an admitted job wait again, after it has given up its memory of its own accord.
func (s *Scheduler[J]) Requeue(job J) {
	s.preempt(s.entries[job])
	s.Reconsider()
}

// Reconsider forgets all shortages, since memory has come free or the jobs' order has changed.
func (s *Scheduler[J]) Reconsider() {
	s.pressure = pressure{}
	for _, e := range s.waiting {
		e.blocked = false
	}
}
