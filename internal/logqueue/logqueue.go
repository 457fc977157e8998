// Package logqueue keeps a log that is slow, or that nobody reads, from holding up those who write to it.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	capacity  = 1024 // records
	flushTime = time.Second
)

// Handler passes records on from a goroutine that runs only while there are some. It drops
// those that find its queue full.
type Handler struct {
	inner slog.Handler
	*queue
}

type queue struct {
	dropped atomic.Int64

	mu      sync.Mutex
	records []queued
	drained chan struct{} // closed when the goroutine ends; nil if none runs
}

type queued struct {
	handler slog.Handler
	ctx     context.Context
	record  slog.Record
}

// Wrap returns a handler for a logger's records, which is the logger's own if it is one of these.
// A nil logger logs nothing.
func Wrap(logger *slog.Logger) *Handler {
	if logger == nil {
		return &Handler{slog.DiscardHandler, &queue{}}
	} else if h, wrapped := logger.Handler().(*Handler); wrapped {
		return h
	}
	return &Handler{logger.Handler(), &queue{}}
}

// Enabled implements slog.Handler.
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.inner.Enabled(ctx, level)
}

// WithAttrs implements slog.Handler.
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{h.inner.WithAttrs(attrs), h.queue}
}

// WithGroup implements slog.Handler.
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.inner.WithGroup(name), h.queue}
}

// Handle implements slog.Handler. It never waits.
func (h *Handler) Handle(ctx context.Context, record slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.records) >= capacity {
		h.dropped.Add(1)
		return nil
	}
	h.records = append(h.records, queued{h.inner, context.WithoutCancel(ctx), record.Clone()})
	if h.drained == nil {
		h.drained = make(chan struct{})
		go h.drain()
	}
	return nil
}

func (q *queue) drain() {
	for next, ok := q.pop(); ok; next, ok = q.pop() {
		if err := next.handler.Handle(next.ctx, next.record); err != nil {
			q.dropped.Add(1)
		}
	}
}

// pop returns the oldest record. If there is none, the goroutine must end.
func (q *queue) pop() (next queued, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.records) == 0 {
		close(q.drained)
		q.drained = nil
		return queued{}, false
	}
	next, q.records[0] = q.records[0], queued{}
	q.records = q.records[1:]
	return next, true
}

// Dropped returns how many records found the queue full, or could not be written.
func (q *queue) Dropped() int64 { return q.dropped.Load() }

// Flush waits until the queue is empty, for a second at most.
func (q *queue) Flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(flushTime):
	}
}
