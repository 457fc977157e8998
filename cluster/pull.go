package cluster

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/messages"
)

const (
	// pullWindow is how many bytes of blocks may be on their way. Tokens queue behind them.
	pullWindow = 2 << 20
	// maxTransfers is how many pulls a node makes at once, and how many it serves.
	maxTransfers = 8

	// Until a pull has been measured, or if the last was long ago, these are assumed.
	pullLatency         = 500 * time.Microsecond
	usualBytesPerSecond = 200 << 20
	measurementLifetime = time.Minute
	// measuredBytes is the least that tells a speed.
	measuredBytes = 1 << 20

	// A pull is given up after twice the time that computing its tokens would take, and pullGrace.
	pullGrace = time.Second
)

// pulls bounds a node's transfers of blocks, and measures those that it receives.
type pulls struct {
	incoming, outgoing *semaphore.Weighted

	mu        sync.Mutex
	perSecond float64 // bytes, as a moving average
	measured  time.Time
}

func (p *pulls) init() {
	p.incoming, p.outgoing = semaphore.NewWeighted(maxTransfers), semaphore.NewWeighted(maxTransfers)
}

// bytesPerSecond returns the speed to expect. A slow measurement expires, or no pull would ever be tried again.
func (p *pulls) bytesPerSecond() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.measured) > measurementLifetime {
		return max(p.perSecond, usualBytesPerSecond)
	}
	return p.perSecond
}

func (p *pulls) measure(bytes int64, took time.Duration) {
	const weight = 0.25
	if bytes < measuredBytes {
		return
	}
	expected := p.bytesPerSecond()
	p.mu.Lock()
	defer p.mu.Unlock()
	// It averages times, so that one slow pull counts.
	p.perSecond, p.measured = 1/((1-weight)/expected+weight*took.Seconds()/float64(bytes)), time.Now()
}

// source returns the source of blocks that some terms name, or nil.
func (m *model) source(t *terms) messages.Source {
	if t.Source == "" {
		return nil
	}
	n, node, wanted := m.node, t.Source, t.Reused
	return func(ctx context.Context, prompt messages.Prompt, have int) (io.ReadCloser, error) {
		computing := time.Duration(float64(max(wanted-have, 0)) / m.replica.Speed() * float64(time.Second))
		ctx, cancel := context.WithTimeout(ctx, 2*computing+pullGrace)
		if err := n.pulls.incoming.Acquire(ctx, 1); err != nil {
			cancel()
			return nil, err
		}
		p := &pull{node: n, started: time.Now(), ctx: ctx, cancel: cancel}
		c := &call{Method: exportMethod, Model: modelID(m.Card), Prompt: &prompt, Known: have, Wanted: wanted}
		var err error
		p.conn, err = n.open(ctx, node, c, pullWindow)
		if err != nil {
			_ = p.Close()
			return nil, err
		}
		return p, nil
	}
}

// pull is blocks that arrive from another node.
type pull struct {
	node    *Node
	conn    *link.Conn
	started time.Time
	ctx     context.Context
	cancel  context.CancelFunc // closes the stream

	mu     sync.Mutex
	bytes  int64
	closed bool
}

func (p *pull) Read(into []byte) (int, error) {
	n, err := p.conn.Read(into)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes += int64(n)
	if err != nil {
		err = cmp.Or(p.ctx.Err(), err)
	}
	return n, err
}

func (p *pull) Close() error {
	p.cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.closed = true
		took, n := time.Since(p.started), p.node
		n.pulls.incoming.Release(1)
		n.pulls.measure(p.bytes, took)
		n.counters.pulledBytes.Add(p.bytes)
		n.counters.pullTime.Add(int64(took))
	}
	return nil
}

// export serves a pull. If it fails, the other node finds the stream cut short.
func (m *model) export(conn *link.Conn, c *call) {
	n, ctx := m.node, conn.Context()
	if err := n.pulls.outgoing.Acquire(ctx, 1); err != nil {
		return
	}
	defer n.pulls.outgoing.Release(1)
	err := m.replica.Export(ctx, countedWriter{conn, n}, *c.Prompt, c.Known, c.Wanted)
	if err != nil && ctx.Err() == nil {
		n.logger.Debug("cannot send a peer all its blocks", "error", err)
	}
}

type countedWriter struct {
	io.Writer
	node *Node
}

func (w countedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.node.counters.sentBytes.Add(int64(n))
	return n, err
}
