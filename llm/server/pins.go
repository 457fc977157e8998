package server

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/llm"
)

// maxEndedPins is how many of a tenant's pins the server remembers after the engine released them,
// so that unpinning them is no error.
const maxEndedPins = 1024

// maxExpiringPins limits a tenant's pins that expire, however small they are.
const maxExpiringPins = 256

// pins are the prefixes that clients keep in the cache. Together they may take half of
// it, in equal parts for the tenants, so that they leave room for requests.
type pins struct {
	mu       sync.Mutex
	byTenant map[string][]*pin // the oldest first
}

type pin struct {
	id    string
	bytes int64
	held  *llm.Pin // nil while it is being computed
	// request is kept in a cluster, to pin it again on another node.
	request *llm.Request

	// A pin with a lifetime expires, and makes way for newer pins.
	lifetime time.Duration
	deadline time.Time
	timer    *time.Timer
}

func (p *pin) gaveWay() bool { return p.held != nil && !p.held.Held() }
func (p *pin) expires() bool { return p.lifetime > 0 }

// end unpins a pin that leaves the list, and returns the tokens that it still held.
func (p *pin) end() (tokens int) {
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.held != nil && p.held.Held() {
		tokens = p.held.Tokens()
		p.held.Unpin()
	}
	return tokens
}

// reserve adds a pin that is yet to be computed, unless the tenant's lasting pins and it would exceed limit bytes.
// To make room it ends the pins that would expire first.
func (ps *pins) reserve(tenant string, p *pin, limit int64) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var bytes int64
	var ended, expiring []*pin
	for _, other := range ps.byTenant[tenant] {
		switch {
		case other.expires():
			expiring = append(expiring, other)
		case other.gaveWay():
			ended, other.request = append(ended, other), nil
		default:
			bytes += other.bytes
		}
	}
	if bytes+p.bytes > limit {
		size := func(n int64) string { return humanize.IBytes(uint64(n)) }
		return &llm.RequestError{Field: "prompt", Reason: fmt.Sprintf(
			"the pin needs %s, but pins may take half the cache, of which yours may take %s and have %s",
			size(p.bytes), size(limit), size(bytes))}
	}
	forgotten := slices.Concat(ended[:max(len(ended)-maxEndedPins, 0)], beyond(expiring, limit-bytes-p.bytes))
	for _, other := range forgotten {
		other.end()
	}
	kept := slices.DeleteFunc(ps.byTenant[tenant], func(other *pin) bool { return slices.Contains(forgotten, other) })
	ps.byTenant[tenant] = append(kept, p)
	if p.expires() {
		p.deadline = time.Now().Add(p.lifetime)
		p.timer = time.AfterFunc(p.lifetime, func() {
			ps.remove(func(_ string, other *pin) bool { return other == p && !time.Now().Before(p.deadline) })
		})
	}
	return nil
}

// beyond returns the expiring pins that must go for the others to fit in some bytes.
func beyond(expiring []*pin, room int64) (others []*pin) {
	slices.SortFunc(expiring, func(a, b *pin) int { return b.deadline.Compare(a.deadline) })
	for i, p := range expiring {
		if p.gaveWay() || p.bytes > room || i >= maxExpiringPins-1 {
			others = append(others, p)
		} else {
			room -= p.bytes
		}
	}
	return others
}

// renew lets the pin with the same id last for at least another's lifetime, and reports whether there is one.
func (ps *pins) renew(tenant string, like *pin) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	i := slices.IndexFunc(ps.byTenant[tenant], func(p *pin) bool { return p.id == like.id && !p.gaveWay() })
	if i < 0 {
		return false
	}
	p := ps.byTenant[tenant][i]
	if deadline := time.Now().Add(like.lifetime); deadline.After(p.deadline) {
		p.deadline = deadline
		p.timer.Reset(like.lifetime)
	}
	return true
}

// fill gives a reserved pin its prefix, or unpins the prefix if the pin was removed meanwhile.
func (ps *pins) fill(tenant string, p *pin, held *llm.Pin) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.held = held
	if !slices.Contains(ps.byTenant[tenant], p) {
		held.Unpin()
	}
}

// remove ends the pins that are chosen, and returns their number and the tokens that they still held.
func (ps *pins) remove(chosen func(tenant string, p *pin) bool) (count, tokens int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for tenant, all := range ps.byTenant {
		var kept []*pin
		for _, p := range all {
			if !chosen(tenant, p) {
				kept = append(kept, p)
				continue
			}
			count++
			tokens += p.end()
		}
		ps.byTenant[tenant] = kept
	}
	return count, tokens
}

// movable returns copies of the pins that hold, and that have their requests.
func (ps *pins) movable() (copies []pin) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, all := range ps.byTenant {
		for _, p := range all {
			if p.request != nil && p.held != nil && p.held.Held() {
				copies = append(copies, *p)
			}
		}
	}
	return copies
}
