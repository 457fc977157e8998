package server

import (
	"bytes"
	linked "container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// idleBytes bounds the memory of the connections that the budget does not count: those that are
	// idle, or have yet to send their headers or a body. That is about 1,300 ordinary ones.
	idleBytes = 32 << 20
	// A connection has graceTime to send its request before it is closed for another. Meanwhile the
	// headers of those already accepted may take graceBytes more.
	graceTime  = 500 * time.Millisecond
	graceBytes = 8 << 20
	// These estimate what a connection takes, and what each line of its headers takes beyond its bytes.
	connectionBytes = 24 << 10
	headerLineBytes = 128
)

// connections bounds the memory of connections that wait for their client. Over the limit it closes the oldest
// in the group that takes most. Refusing new connections instead would let idle clients lock out all others.
// In a burst, new connections wait to be accepted, so that they do not push out those not yet read.
type connections struct {
	mu       sync.Mutex
	unknown  *group            // connections whose headers have not yet named a tenant
	byTenant map[string]*group // connections that wait for a body
	bytes    int
}

func newConnections() *connections {
	return &connections{unknown: &group{}, byTenant: map[string]*group{}}
}

// group is the waiting connections of one tenant, or of none.
type group struct {
	waiting linked.List // of *connection, the oldest first
	bytes   int
}

type connection struct {
	net.Conn
	all       *connections
	inHeaders atomic.Bool

	// These are guarded by all.mu.
	group   *group // nil unless it is waiting
	element *linked.Element
	since   time.Time // when it began to wait
	bytes   int
}

type trackedListener struct {
	net.Listener
	all *connections
}

func (cs *connections) listen(l net.Listener) net.Listener { return trackedListener{l, cs} }

func (l trackedListener) Accept() (net.Conn, error) {
	for l.all.full() {
		time.Sleep(graceTime / 50)
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, all: l.all}, nil
}

func (c *connection) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if c.inHeaders.Load() {
		c.all.charge(c, 2*n+headerLineBytes*bytes.Count(into[:n], []byte("\n")))
	}
	return n, err
}

// CloseWrite lets net/http end a reply before it drops a body that is still arriving.
func (c *connection) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

type connectionKey struct{}

func (*connections) withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

func (cs *connections) noteState(conn net.Conn, state http.ConnState) {
	c := conn.(*connection)
	c.inHeaders.Store(state == http.StateNew || state == http.StateIdle)
	if state == http.StateActive { // It counts as waiting until its body has arrived.
		return
	}
	cs.mu.Lock()
	cs.remove(c)
	if c.inHeaders.Load() {
		cs.insert(c, cs.unknown, 0)
	}
	cs.mu.Unlock()
	cs.charge(c, connectionBytes)
}

// markTenant moves a request's connection to its tenant's group, to wait for the body.
func markTenant(ctx context.Context, tenant string) {
	c, ok := ctx.Value(connectionKey{}).(*connection)
	if !ok {
		return
	}
	cs := c.all
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.group == nil {
		return
	}
	if cs.byTenant[tenant] == nil {
		cs.byTenant[tenant] = &group{}
	}
	bytes := c.bytes
	cs.remove(c)
	cs.insert(c, cs.byTenant[tenant], bytes)
}

// markBusy notes that a request's connection no longer waits for its client.
func markBusy(ctx context.Context) {
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		c.all.mu.Lock()
		defer c.all.mu.Unlock()
		c.all.remove(c)
	}
}

// insert needs the lock, as do remove and count.
func (cs *connections) insert(c *connection, g *group, bytes int) {
	c.group, c.element, c.since = g, g.waiting.PushBack(c), time.Now()
	cs.count(c, bytes)
}

func (cs *connections) remove(c *connection) {
	if c.group != nil {
		cs.count(c, -c.bytes)
		c.group.waiting.Remove(c.element)
		c.group, c.element = nil, nil
	}
}

func (cs *connections) count(c *connection, bytes int) {
	c.bytes += bytes
	c.group.bytes += bytes
	cs.bytes += bytes
}

func (cs *connections) charge(c *connection, bytes int) { closeAll(cs.add(c, bytes)) }

func closeAll(surplus []*connection) {
	for _, c := range surplus {
		_ = c.Close() // Its goroutine deals with the rest.
	}
}

// full closes the connections that must go, and reports whether the others still take too much.
func (cs *connections) full() bool {
	cs.mu.Lock()
	surplus := cs.trim()
	full := cs.bytes > idleBytes
	cs.mu.Unlock()
	closeAll(surplus)
	return full
}

// add counts more bytes for a connection if it is waiting, and returns those that must go.
func (cs *connections) add(c *connection, bytes int) (surplus []*connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.group == nil {
		return nil
	}
	cs.count(c, bytes)
	return cs.trim()
}

// trim removes the connections that must go, and returns them. It needs the lock.
func (cs *connections) trim() (surplus []*connection) {
	for cs.bytes > idleBytes {
		g := cs.largestGroup()
		victim := g.waiting.Front().Value.(*connection)
		if time.Since(victim.since) < graceTime {
			if cs.bytes <= idleBytes+graceBytes {
				break
			}
			victim = g.largest()
		}
		cs.remove(victim)
		surplus = append(surplus, victim)
	}
	return surplus
}

func (cs *connections) largestGroup() *group {
	largest := cs.unknown
	for _, g := range cs.byTenant {
		if g.bytes > largest.bytes {
			largest = g
		}
	}
	return largest
}

func (g *group) largest() (largest *connection) {
	for e := g.waiting.Front(); e != nil; e = e.Next() {
		if c := e.Value.(*connection); largest == nil || c.bytes > largest.bytes {
			largest = c
		}
	}
	return largest
}
