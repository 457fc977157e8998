package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// A stream's frames are numbered, so a lost one is noticed. Each also tells the other end how many bytes it may
// send in all, which paces it. An end that has nothing to send sends heartbeats. NATS answers those itself once
// the peer's connection is gone, so a killed node is noticed within two beats, and a frozen one by its silence.

const (
	beatInterval = 200 * time.Millisecond
	// silentBeats without a frame fail a stream. They are counted, not timed, so that a node that has
	// been frozen itself blames no other.
	silentBeats = 15

	maxFrameBytes = 128 << 10
	// frameOverhead is more than a frame's header and its seal take.
	frameOverhead = 128
	// firstWindow is what the dialling end may send before it has heard from the other.
	firstWindow = 64 << 10
)

// Errors of a stream. The second and third wrap the first.
var (
	ErrBroken = errors.New("the stream between two nodes has broken")
	ErrGone   = fmt.Errorf("%w: the other node is gone", ErrBroken)
	errSilent = fmt.Errorf("%w: the other node is silent", ErrBroken)
)

type frameKind byte

const (
	openFrame frameKind = iota
	dataFrame
	beatFrame
	closeFrame
	resetFrame // answers a frame of an unknown stream
)

// header begins a frame.
type header struct {
	Kind   frameKind
	Frames uint64 // with data, before this one
	Limit  uint64 // on the bytes that the receiver of this frame may send
}

// Conn is a stream of bytes to and from another node. Its methods are safe for concurrent use.
type Conn struct {
	link       *Link
	own, other string // mailboxes
	ctx        context.Context
	end        context.CancelCauseFunc // with io.EOF if the other end has closed

	writing sync.Mutex // keeps the bytes of one Write together
	mu      sync.Mutex
	changed *sync.Cond
	beat    *time.Timer

	// The incoming direction.
	window, consumed, granted uint64 // in bytes; granted is the last limit that was sent
	received                  uint64 // frames
	unread                    [][]byte
	silent                    int // beats since the last frame

	// The outgoing direction.
	opened     bool
	sent       uint64 // frames
	written    uint64
	limit      uint64
	sentInBeat bool
}

// Dial returns a stream to a node, which learns of it with the first bytes. That node may send window bytes
// ahead of the reader. The stream is closed when the context ends.
func (l *Link) Dial(ctx context.Context, node string, window int) *Conn {
	box := l.newBox()
	c := l.newConn(l.mailbox(l.id, box), l.mailbox(node, box), window, false)
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	context.AfterFunc(c.ctx, func() { stop() })
	return c
}

// Accept sets the function that serves each stream from another node, on a goroutine of its own.
func (l *Link) Accept(serve func(*Conn)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accept = serve
}

func (l *Link) newConn(own, other string, window int, opened bool) *Conn {
	c := &Conn{link: l, own: own, other: other, window: uint64(window), limit: firstWindow, opened: opened}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.changed = sync.NewCond(&c.mu)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beat = time.AfterFunc(beatInterval, c.onBeat)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.boxes[own], l.conns[c] = c.receive, true
	return c
}

// deliverStray takes a message for a mailbox that is not open. It may begin a stream. A late reply to a
// question has no reply subject.
func (l *Link) deliverStray(subject string, m Message) {
	var h header
	if _, err := binary.Decode(m.Data, binary.LittleEndian, &h); err != nil || m.reply == "" {
		return
	}
	l.mu.Lock()
	serve := l.accept
	l.mu.Unlock()
	switch {
	case h.Kind == openFrame && serve != nil:
		c := l.newConn(subject, m.reply, firstWindow, true)
		c.granted = firstWindow
		c.receive(m)
		go func() {
			defer func() { _ = c.Close() }()
			serve(c)
		}()
	case h.Kind == openFrame || h.Kind == dataFrame || h.Kind == beatFrame:
		m.Reply(header{Kind: resetFrame}.bytes())
	}
}

func (h header) bytes() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // Its size is fixed.
	return data
}

func (l *Link) failConns(cause error) {
	l.mu.Lock()
	conns := slices.Collect(maps.Keys(l.conns))
	l.mu.Unlock()
	for _, c := range conns {
		c.mu.Lock()
		c.finish(cause)
		c.mu.Unlock()
	}
}

// Streams returns the number of open streams.
func (l *Link) Streams() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

// Context returns one that ends with the stream.
func (c *Conn) Context() context.Context { return c.ctx }

// finish ends the stream. The caller holds the lock.
func (c *Conn) finish(cause error) {
	c.end(cause)
	c.beat.Stop()
	c.changed.Broadcast()
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	delete(c.link.boxes, c.own)
	delete(c.link.conns, c)
}

// send sends a frame. The caller holds the lock.
func (c *Conn) send(kind frameKind, data []byte) {
	c.granted, c.sentInBeat = c.consumed+c.window, true
	if queued := c.link.send(c.other, c.own, header{kind, c.sent, c.granted}.bytes(), data); !queued {
		c.finish(fmt.Errorf("%w: this node cannot send", ErrBroken))
	}
}

func (c *Conn) receive(m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var h header
	headerBytes, err := binary.Decode(m.Data, binary.LittleEndian, &h)
	switch {
	case c.ctx.Err() != nil:
	case m.Undelivered:
		c.finish(ErrGone)
	case err != nil || h.Kind == resetFrame:
		c.finish(fmt.Errorf("%w: the other node has given it up", ErrBroken))
	case h.Frames < c.received: // Somebody has sent a copy.
	case h.Frames > c.received:
		c.finish(fmt.Errorf("%w: a frame was lost", ErrBroken))
	case h.Kind == closeFrame:
		c.finish(io.EOF)
	default:
		c.silent = 0
		if h.Kind == openFrame || h.Limit > c.limit {
			c.limit = h.Limit
		}
		if h.Kind != beatFrame {
			c.received++
			c.unread = append(c.unread, m.Data[headerBytes:])
		}
		c.changed.Broadcast()
	}
}

func (c *Conn) onBeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silent++
	if c.silent > silentBeats {
		c.finish(errSilent)
	}
	if c.ctx.Err() != nil {
		return
	}
	c.beat.Reset(beatInterval)
	if c.opened && !c.sentInBeat {
		c.send(beatFrame, nil)
	}
	c.sentInBeat = false
}

// Read implements io.Reader. Bytes that arrived before the stream's end or failure can still be read.
func (c *Conn) Read(into []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.unread) == 0 && c.ctx.Err() == nil {
		c.changed.Wait()
	}
	if len(c.unread) == 0 {
		return 0, context.Cause(c.ctx)
	}
	n := copy(into, c.unread[0])
	c.unread[0] = c.unread[0][n:]
	if len(c.unread[0]) == 0 {
		c.unread[0] = nil
		c.unread = c.unread[1:]
	}
	c.consumed += uint64(n)
	if c.ctx.Err() == nil && c.consumed+c.window >= c.granted+c.window/4 {
		c.send(beatFrame, nil)
	}
	return n, nil
}

// Write implements io.Writer. It waits while the other end has a window of unread bytes.
func (c *Conn) Write(data []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for written < len(data) {
		for c.written >= c.limit && c.ctx.Err() == nil {
			c.changed.Wait()
		}
		if cause := context.Cause(c.ctx); errors.Is(cause, io.EOF) {
			return written, io.ErrClosedPipe
		} else if cause != nil {
			return written, cause
		}
		frameBytes := max(min(maxFrameBytes, int(c.link.maxPayload.Load())-frameOverhead), 1)
		n := min(len(data)-written, int(c.limit-c.written), frameBytes)
		kind := dataFrame
		if !c.opened {
			kind, c.opened = openFrame, true
		}
		c.send(kind, data[written:written+n])
		c.sent++
		c.written += uint64(n)
		written += n
	}
	return written, nil
}

// Close ends the stream in both directions. The other end can read what was written, and then gets io.EOF.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil && c.opened {
		c.send(closeFrame, nil)
	}
	c.finish(net.ErrClosed)
	c.unread = nil
	return nil
}
