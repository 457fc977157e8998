package server

import (
	linked "container/list"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"
)

// storedBytes estimates what an entry takes in a store, beside its value.
const storedBytes = 512

// store keeps values by id for their owners, in a bounded number of bytes. When it is full, the tenant that holds
// most loses the value that it used least recently. A user who adds a value while holding over half of
// the tenant's bytes loses its own first.
type store[V any] struct {
	size int64

	mu       sync.Mutex
	used     int64
	byTenant map[string]*tenantStore[V]
}

type tenantStore[V any] struct {
	order  linked.List // of *stored[V], the least recently used first
	byID   map[string]*linked.Element
	used   int64
	byUser map[string]int64
}

type stored[V any] struct {
	id, user string
	bytes    int64
	added    time.Time
	value    V
}

func newStore[V any](size int64) *store[V] {
	return &store[V]{size: size, byTenant: map[string]*tenantStore[V]{}}
}

// takes reports whether a value of some bytes is small enough to be stored.
func (s *store[V]) takes(bytes int64) bool { return storedBytes+bytes <= s.size/4 }

// put adds a value under a new id, unless it is too large.
func (s *store[V]) put(o owner, id string, value V, bytes int64) {
	s.putAsOf(time.Now(), o, id, value, bytes)
}

// putAsOf is put for a value that was first stored at some time.
func (s *store[V]) putAsOf(added time.Time, o owner, id string, value V, bytes int64) {
	if !s.takes(bytes) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.byTenant[o.tenant]
	if t == nil {
		t = &tenantStore[V]{byID: map[string]*linked.Element{}, byUser: map[string]int64{}}
		s.byTenant[o.tenant] = t
	}
	entry := &stored[V]{id, o.user, storedBytes + bytes, added, value}
	t.byID[id] = t.order.PushBack(entry)
	s.charge(t, entry.user, entry.bytes)
	s.evict(t, entry)
}

// evict makes the store fit its size after a tenant has added an entry.
func (s *store[V]) evict(adder *tenantStore[V], added *stored[V]) {
	if s.used <= s.size {
		return
	}
	var own []*linked.Element // the user's earlier entries
	dominates := adder.byUser[added.user] > adder.used/2
	for e := adder.order.Front(); dominates && e.Value != added; e = e.Next() {
		if e.Value.(*stored[V]).user == added.user {
			own = append(own, e)
		}
	}
	for s.used > s.size {
		largest := adder
		for _, other := range s.byTenant {
			if other.used > largest.used {
				largest = other
			}
		}
		victim := largest.order.Front()
		if largest == adder && len(own) > 0 {
			victim, own = own[0], own[1:]
		}
		s.drop(largest, victim)
	}
}

func (s *store[V]) charge(t *tenantStore[V], user string, bytes int64) {
	s.used += bytes
	t.used += bytes
	t.byUser[user] += bytes
	if t.byUser[user] == 0 {
		delete(t.byUser, user)
	}
}

func (s *store[V]) drop(t *tenantStore[V], e *linked.Element) {
	entry := t.order.Remove(e).(*stored[V])
	delete(t.byID, entry.id)
	s.charge(t, entry.user, -entry.bytes)
}

// find returns a tenant's entry, or nil. The caller holds the lock.
func (s *store[V]) find(tenant, id string) (*tenantStore[V], *linked.Element) {
	t := s.byTenant[tenant]
	if t == nil {
		return nil, nil
	}
	return t, t.byID[id]
}

// get returns a tenant's value, and counts that as a use.
func (s *store[V]) get(tenant, id string) (value V, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, e := s.find(tenant, id)
	if e == nil {
		return value, false
	}
	t.order.MoveToBack(e)
	return e.Value.(*stored[V]).value, true
}

// all yields a tenant's values, the least recently used first. The loop's body must not use the store.
func (s *store[V]) all(tenant string) iter.Seq[V] {
	return func(yield func(V) bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		t := s.byTenant[tenant]
		if t == nil {
			return
		}
		for e := t.order.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*stored[V]).value) {
				return
			}
		}
	}
}

func (s *store[V]) tenants() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.byTenant))
}

func (s *store[V]) remove(tenant, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t, e := s.find(tenant, id); e != nil {
		s.drop(t, e)
	}
}

// clear removes the values that the chosen tenants have put until some time.
func (s *store[V]) clear(chosen func(tenant string) bool, until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for tenant, t := range s.byTenant {
		if !chosen(tenant) {
			continue
		}
		for _, e := range t.byID {
			if !e.Value.(*stored[V]).added.After(until) {
				s.drop(t, e)
			}
		}
		if len(t.byID) == 0 {
			delete(s.byTenant, tenant)
		}
	}
}

func (s *store[V]) usedBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}
