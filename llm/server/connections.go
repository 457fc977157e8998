package server

import (
	"bytes"
	linked "container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// idleBytes bounds the memory of the connections that the budget does not count: those that are
	// idle, or have yet to send their headers or a body. That is about 1,300 ordinary ones.
	idleBytes = 32 << 20
	// These estimate what a connection takes, and what each line of its headers takes beyond its bytes.
	connectionBytes = 24 << 10
	headerLineBytes = 128
)

// connections closes the connection that has kept the server waiting longest, when those that
// do take too much memory. Refusing new ones instead would let idle clients lock out all others.
type connections struct {
	mu      sync.Mutex
	waiting *linked.List // of *connection, the oldest first
	bytes   int
}

func newConnections() *connections { return &connections{waiting: linked.New()} }

type connection struct {
	net.Conn
	all       *connections
	inHeaders atomic.Bool

	// These are under the lock of all.
	element *linked.Element // nil unless it is waiting
	bytes   int
}

type trackedListener struct {
	net.Listener
	all *connections
}

func (cs *connections) listen(l net.Listener) net.Listener { return trackedListener{l, cs} }

func (l trackedListener) Accept() (net.Conn, error) {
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
	if state == http.StateActive { // It waits on until its body has arrived.
		return
	}
	cs.mu.Lock()
	cs.remove(c)
	if c.inHeaders.Load() {
		c.element = cs.waiting.PushBack(c)
	}
	cs.mu.Unlock()
	cs.charge(c, connectionBytes)
}

// markBusy notes that a request's connection no longer waits for its client.
func markBusy(ctx context.Context) {
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		c.all.mu.Lock()
		defer c.all.mu.Unlock()
		c.all.remove(c)
	}
}

// remove needs the lock.
func (cs *connections) remove(c *connection) {
	if c.element != nil {
		cs.waiting.Remove(c.element)
		cs.bytes -= c.bytes
		c.element, c.bytes = nil, 0
	}
}

func (cs *connections) charge(c *connection, bytes int) {
	for _, oldest := range cs.add(c, bytes) {
		_ = oldest.Close() // Its goroutine deals with the rest.
	}
}

// add counts more bytes for a connection if it is waiting, and returns those that must go.
func (cs *connections) add(c *connection, bytes int) (surplus []*connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.element == nil {
		return nil
	}
	c.bytes += bytes
	cs.bytes += bytes
	for cs.bytes > idleBytes {
		oldest := cs.waiting.Front().Value.(*connection)
		cs.remove(oldest)
		surplus = append(surplus, oldest)
	}
	return surplus
}
