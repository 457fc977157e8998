package server

import (
	"context"
	"io"
	"sync"
	"time"
)

const (
	// Refused bodies are read at discardBytesPerSecond together, or hundreds of them would take the
	// processors from the model. The first piece of each is read at once.
	discardBytesPerSecond = 256 << 20
	discardPieceBytes     = 256 << 10
)

// discards paces the reading of refused bodies.
type discards struct {
	mu   sync.Mutex
	next time.Time // when the next piece may be read
}

// discardBody reads the rest of a refused body. Many clients look for the answer only after sending all of it.
func (d *discards) discardBody(x *exchange) {
	x.awaitBody()
	d.discard(x.ctx, io.LimitReader(x.request.Body, maxBodyBytes))
}

// discard stops at an error, after which the connection is closed.
func (d *discards) discard(ctx context.Context, body io.Reader) {
	for {
		if _, err := io.CopyN(io.Discard, body, discardPieceBytes); err != nil {
			return
		}
		select {
		case <-time.After(d.reserve()):
		case <-ctx.Done():
			return
		}
	}
}

// reserve books the next time slot for reading a piece, and returns the wait until then.
func (d *discards) reserve() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	wait := max(time.Until(d.next), 0)
	d.next = time.Now().Add(wait + time.Second*discardPieceBytes/discardBytesPerSecond)
	return wait
}
