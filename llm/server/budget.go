package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// budget bounds the memory of all requests in flight. A request passes the stages in order and
// waits only for a later stage than the one it holds, so there is no deadlock.
type budget struct {
	bodies  *stage // request bodies, as they arrive
	parsing *stage // decoding, rendering and tokenizing, whose duration no client controls
	replies *stage // prompts in the engine, and replies until they are written
}

func newBudget(maxWait time.Duration) budget {
	return budget{
		newStage("bodies", 24<<20, maxWait),
		newStage("parsing", 80<<20, maxWait),
		newStage("replies", 64<<20, maxWait),
	}
}

// maxWaiters limits the requests of a tenant that wait for a stage.
const maxWaiters = 256

var errBusy = &statusError{
	http.StatusTooManyRequests, rateLimited, "the server's memory for requests is taken: try again later",
}

// owner is who is charged for memory. Until a body is parsed, only the tenant is known.
type owner struct{ tenant, user string }

// stage is one part of the budget. Nobody can take all of it: a tenant may have 7/8 of what other tenants
// leave, and a user 7/8 of what the tenant's other users leave of that share. A request must also leave
// room for smaller ones, which can then overtake it.
type stage struct {
	name    string
	size    int64
	maxWait time.Duration // how long a request waits

	mu        sync.Mutex
	used      int64
	byTenant  map[string]int64
	byOwner   map[owner]int64
	waiters   []*lease
	lastGrant map[string]int64 // by tenant: the clock at its last large grant
	clock     int64
}

func newStage(name string, size int64, maxWait time.Duration) *stage {
	return &stage{
		name: name, size: size, maxWait: maxWait,
		byTenant: map[string]int64{}, byOwner: map[owner]int64{}, lastGrant: map[string]int64{},
	}
}

// lease is memory taken from a stage.
type lease struct {
	stage   *stage
	owner   owner
	bytes   int64
	granted chan struct{}
}

// shareOf returns how much of some free bytes one tenant or user may take.
func shareOf(free int64) int64 { return free - free/8 }

// largest returns the most that one request can get.
func (s *stage) largest() int64 { return shareOf(shareOf(s.size)) - s.size/16 }

// smallBytes returns the size up to which a request overtakes waiters, and does not count as its tenant's turn.
func (s *stage) smallBytes() int64 { return s.size / 64 }

// room returns how many more bytes an owner may take. A tenant's share shrinks as other tenants arrive, even below
// what it holds. So that its other users are still served then, each may have smallBytes while as much stays free.
func (s *stage) room(o owner) int64 {
	tenant, own, free := s.byTenant[o.tenant], s.byOwner[o], s.size-s.used
	share := shareOf(shareOf(free+tenant)-tenant+own) - own
	return max(share, min(s.smallBytes()-own, free-s.smallBytes(), shareOf(s.size)-tenant))
}

func (s *stage) fits(l *lease) bool { return l.bytes+min(l.bytes, s.size/16) <= s.room(l.owner) }

func (s *stage) charge(o owner, bytes int64) {
	s.used += bytes
	s.byTenant[o.tenant] += bytes
	s.byOwner[o] += bytes
	if s.byOwner[o] == 0 {
		delete(s.byOwner, o)
	}
}

// acquire returns a lease. If there is no room it waits up to maxWait, provided that mayWait is set.
func (s *stage) acquire(ctx context.Context, o owner, bytes int64, mayWait bool) (*lease, error) {
	if bytes > s.largest() {
		return nil, &statusError{http.StatusRequestEntityTooLarge, tooLarge, fmt.Sprintf(
			"the request would take %d MiB of memory, but at most %d are allowed", bytes>>20, s.largest()>>20)}
	}
	l := &lease{stage: s, owner: o, bytes: bytes, granted: make(chan struct{})}
	if waiting := s.enqueue(l); waiting > 0 && waiting <= maxWaiters && mayWait {
		timer := time.NewTimer(s.maxWait)
		defer timer.Stop()
		select {
		case <-l.granted:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	if withdrawn := s.withdraw(l); withdrawn {
		return nil, cmp.Or(ctx.Err(), error(errBusy))
	}
	return l, nil
}

// enqueue adds a waiter. It returns the number of its tenant's waiters, or 0 if it was granted at once.
func (s *stage) enqueue(l *lease) (waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = append(s.waiters, l)
	s.grant()
	if !slices.Contains(s.waiters, l) {
		return 0
	}
	for _, other := range s.waiters {
		if other.owner.tenant == l.owner.tenant {
			waiting++
		}
	}
	return waiting
}

// withdraw removes a waiter, and reports whether it still was one.
func (s *stage) withdraw(l *lease) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiters, l)
	if i >= 0 {
		s.waiters = slices.Delete(s.waiters, i, i+1)
		s.grant()
	}
	return i >= 0
}

// grant gives memory to the waiters that can have it.
func (s *stage) grant() {
	for i := s.next(); i >= 0; i = s.next() {
		l := s.waiters[i]
		s.waiters = slices.Delete(s.waiters, i, i+1)
		s.charge(l.owner, l.bytes)
		if l.bytes > s.smallBytes() {
			s.clock++
			s.lastGrant[l.owner.tenant] = s.clock
		}
		close(l.granted)
	}
}

// next returns the index of the next waiter to grant, or -1. Tenants are served round-robin. While the first
// waits for room, tenants that hold more than it get only small amounts, so that it does not starve.
func (s *stage) next() int {
	slices.SortStableFunc(s.waiters, func(a, b *lease) int {
		return cmp.Compare(s.lastGrant[a.owner.tenant], s.lastGrant[b.owner.tenant])
	})
	return slices.IndexFunc(s.waiters, func(l *lease) bool {
		first := s.waiters[0].owner.tenant
		yields := l.bytes > s.smallBytes() && s.byTenant[l.owner.tenant] > s.byTenant[first]
		return !yields && s.fits(l)
	})
}

// cover grows a lease to at least bytes. It waits for room, unless the total exceeds what one request may have.
func (l *lease) cover(ctx context.Context, bytes int64) error {
	const step = 32 << 10
	if bytes <= l.bytes {
		return nil
	}
	more := bytes + step - l.bytes
	if taken := l.stage.takeNow(l.owner, more); !taken {
		if _, err := l.stage.acquire(ctx, l.owner, more, l.bytes+more <= l.stage.largest()); err != nil {
			return err
		}
	}
	l.bytes += more
	return nil
}

// takeNow charges an owner for more bytes, ahead of those that wait, and reports whether there was room.
func (s *stage) takeNow(o owner, bytes int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes > s.room(o) {
		return false
	}
	s.charge(o, bytes)
	return true
}

// blocksOthers reports whether a request is waiting whose tenant is the lease's own, or holds no more than it.
func (l *lease) blocksOthers() bool {
	s := l.stage
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.waiters, func(waiter *lease) bool {
		return s.byTenant[waiter.owner.tenant] <= s.byTenant[l.owner.tenant]
	})
}

// release gives the memory back. Releasing twice, or a nil lease, does nothing.
func (l *lease) release() {
	if l == nil {
		return
	}
	s := l.stage
	s.mu.Lock()
	defer s.mu.Unlock()
	s.charge(l.owner, -l.bytes)
	l.bytes = 0
	s.grant()
}

// has reports whether an owner holds memory or waits for some.
func (s *stage) has(o owner) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byOwner[o] > 0 || slices.ContainsFunc(s.waiters, func(l *lease) bool { return l.owner == o })
}

func (s *stage) usedBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}
