package llm

import (
	"fmt"
	"sync"

	"github.com/quire/quire/llm/internal/scheduler"
)

// QueueFullError refuses a request while too many others wait. Try again later.
type QueueFullError struct {
	Limit int // Config.MaxQueue
}

func (e *QueueFullError) Error() string {
	return fmt.Sprintf("the queue is full: %d requests are waiting", e.Limit)
}

// inbox carries jobs to the engine, and bounds the queue: every job that is not in the current step.
type inbox struct {
	limit int
	ready chan struct{} // wakes the engine

	mu      sync.Mutex
	jobs    []*job
	total   int // in the engine, or on their way
	running int
	tenants map[string]*tenantJobs
	closed  bool
}

// tenantJobs counts a tenant's jobs in the engine.
type tenantJobs struct {
	total int
	users map[string]int
}

// put takes all of the jobs or none. They must have one owner.
func (in *inbox) put(jobs ...*job) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		return errClosed
	case jobs[0].onlyFetches != nil: // Peers need a busy model's blocks most, and bound their number.
	case in.total-in.running+len(jobs) > in.limit && !in.withinShare(jobs[0].owner, len(jobs)):
		return &QueueFullError{Limit: in.limit}
	}
	for _, j := range jobs {
		j.outbox.wakeOn(j.ctx, in.ready)
		in.count(j.owner, 1)
	}
	in.jobs = append(in.jobs, jobs...)
	signal(in.ready)
	return nil
}

// withinShare reports whether an owner would stay within an equal share of the queue with more jobs.
// A full queue still takes those, so that whoever has filled it does not lock the others out.
func (in *inbox) withinShare(owner scheduler.Owner, more int) bool {
	t := in.tenants[owner.Tenant]
	if t == nil {
		return len(in.tenants) > 0 && more <= max(in.limit/(len(in.tenants)+1), 1)
	}
	share, users := in.limit/len(in.tenants), len(t.users)
	if t.users[owner.User] == 0 {
		users++
	}
	return t.total+more <= share || t.users[owner.User]+more <= share/users
}

func (in *inbox) count(owner scheduler.Owner, change int) {
	if in.tenants[owner.Tenant] == nil {
		in.tenants[owner.Tenant] = &tenantJobs{users: map[string]int{}}
	}
	t := in.tenants[owner.Tenant]
	in.total += change
	t.total += change
	t.users[owner.User] += change
	if t.users[owner.User] == 0 {
		delete(t.users, owner.User)
	}
	if t.total == 0 {
		delete(in.tenants, owner.Tenant)
	}
}

func (in *inbox) take() (jobs []*job) {
	in.mu.Lock()
	defer in.mu.Unlock()
	jobs, in.jobs = in.jobs, nil
	return jobs
}

// setRunning notes how many jobs the current step has.
func (in *inbox) setRunning(jobs int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.running = jobs
}

// release counts out a job that has ended, within the current step or not.
func (in *inbox) release(j *job, running bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.count(j.owner, -1)
	if running {
		in.running--
	}
}

func (in *inbox) counts() (running, waiting int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.running, in.total - in.running
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
