package cluster

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/messages"
)

// maxAdvertised limits a model's subscriptions for prefixes, each of which takes memory in every hub.
const maxAdvertised = 1 << 14

// directory knows which prefixes a model holds, in memory or in its folder, and advertises them. NATS's own
// table of subscriptions is the cluster's index, from which a node's entries go with its connection.
type directory struct {
	link   *link.Link
	model  string
	stride int

	mu         sync.Mutex
	copies     map[routing.Key]uint8
	advertised *simplelru.LRU[routing.Key, link.Subject]
}

func newDirectory(l *link.Link, model string, stride int) *directory {
	d := &directory{link: l, model: model, stride: stride, copies: map[routing.Key]uint8{}}
	withdraw := func(_ routing.Key, subject link.Subject) { l.Ignore(subject, oneOfMany) }
	d.advertised, _ = simplelru.NewLRU(maxAdvertised, withdraw) // The size is valid.
	return d
}

func (d *directory) note(e messages.PrefixEvent) {
	if e.Tokens%d.stride != 0 {
		return
	}
	key := routing.KeyOf(e.Digest)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case e.Gained:
		d.copies[key]++
		if routing.Advertised(e.Tokens / d.stride) {
			d.advertise(key)
		}
	case d.copies[key] > 1:
		d.copies[key]--
	default:
		delete(d.copies, key)
		d.advertised.Remove(key)
	}
}

// advertise makes a prefix the last to be withdrawn. The caller holds the lock.
func (d *directory) advertise(key routing.Key) {
	if _, known := d.advertised.Get(key); !known {
		subject := holderOf(d.link, d.model, key)
		d.advertised.Add(key, subject)
		d.link.Listen(subject, oneOfMany)
	}
}

// held returns how many of a job's tokens the model holds. Being asked for keeps those prefixes advertised.
func (d *directory) held(job *routing.Job) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	has := func(key routing.Key) bool { return d.copies[key] > 0 }
	for _, key := range job.Asked() {
		if has(key) {
			d.advertise(key)
		}
	}
	return job.Held(has)
}

func (d *directory) advertisedCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.advertised.Len()
}
