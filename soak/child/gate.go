package child

import (
	"fmt"
	"net"
	"sync"
)

// Gate forwards connections on loopback, and can cut them off as a network does.
type Gate struct {
	listener net.Listener
	target   string
	ended    sync.WaitGroup

	mu     sync.Mutex
	opened *sync.Cond
	shut   bool
	conns  map[net.Conn]bool // nil once it is closed
}

// NewGate listens on an address, and forwards to a target. Without a target it drops every connection.
func NewGate(address, target string) (*Gate, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	g := &Gate{listener: listener, target: target, conns: map[net.Conn]bool{}}
	g.opened = sync.NewCond(&g.mu)
	g.ended.Go(g.accept)
	return g, nil
}

// Address returns the one that it listens on.
func (g *Gate) Address() string { return g.listener.Addr().String() }

// Shut holds all bytes back, or lets them pass again. Neither end is told.
func (g *Gate) Shut(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = shut
	g.opened.Broadcast()
}

// Reset closes the connections, with whatever they have on its way.
func (g *Gate) Reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for conn := range g.conns {
		_ = conn.Close() // Nobody is told of a failure.
	}
	clear(g.conns)
}

// Close resets the gate and stops listening.
func (g *Gate) Close() {
	_ = g.listener.Close()
	g.mu.Lock()
	conns := g.conns
	g.conns = nil
	g.mu.Unlock()
	for conn := range conns {
		_ = conn.Close()
	}
	g.Shut(false)
	g.ended.Wait()
}

func (g *Gate) accept() {
	for {
		in, err := g.listener.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial("tcp", g.target)
		if err != nil {
			_ = in.Close()
			continue
		}
		g.ended.Go(func() { g.forward(in, out) })
		g.ended.Go(func() { g.forward(out, in) })
	}
}

func (g *Gate) forward(from, to net.Conn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	if kept := g.keep(from); !kept {
		return
	}
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		g.awaitOpen()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// keep adds a connection to those that Reset closes, unless the gate is closed.
func (g *Gate) keep(conn net.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.conns != nil {
		g.conns[conn] = true
	}
	return g.conns != nil
}

func (g *Gate) awaitOpen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.shut {
		g.opened.Wait()
	}
}

// Free reports whether a port of loopback is free.
func Free(port int) bool {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && listener.Close() == nil
}
