package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// A body of up to smallBody bytes counts as part of its connection, and never waits for memory.
	smallBody = 16 << 10
	// Apart from a tenant's first, bodies of largeBody bytes or more are parsed one at a time, and
	// smaller ones above smallBody a few at a time. That leaves the processors to the model.
	largeBody = 256 << 10

	// A body is overdue once it has taken uploadGrace longer than it would at uploadBytesPerSecond.
	uploadGrace          = time.Second
	uploadBytesPerSecond = 4 << 20
)

// withBody reads a request's JSON for a handler, within the budget.
func (s *Server) withBody(handle func(*exchange, *body) error) handler {
	return func(x *exchange) error {
		b, err := s.readBody(x)
		if err != nil {
			return err
		}
		spelled := b.spelled // The body itself must not outlive its parsing.
		return respelled(handle(x, b), spelled)
	}
}

// readBody receives and parses a body. On return the exchange holds a lease for parsing.
func (s *Server) readBody(x *exchange) (*body, error) {
	text, held, err := s.receive(x)
	defer held.release()
	if err != nil {
		return nil, err
	}
	x.bodyBytes = len(text)
	x.bodyShape, err = checkBody(text)
	if err != nil {
		return nil, err
	}
	if err := s.holdParsing(x, true); err != nil {
		return nil, err
	}
	if x.request.URL.Path == embeddingsRoute {
		return parseBody(text, "input")
	}
	return parseBody(text, "prompt", "tokens")
}

func (s *Server) holdParsing(x *exchange, mayWait bool) (err error) {
	whose := parsingOwner(x.caller.Tenant, x.bodyBytes)
	bytes := s.budget.parsingBytes(whose, x.bodyBytes, x.bodyShape)
	x.parsing, err = s.budget.parsing.acquire(x.ctx, whose, bytes, mayWait)
	return err
}

// enlargeBody counts bytes that a request refers to, such as stored ones, as a part of its body.
func (s *Server) enlargeBody(x *exchange, bytes int) error {
	if x.bodyBytes+bytes > maxBodyBytes {
		return &statusError{http.StatusRequestEntityTooLarge, tooLarge,
			fmt.Sprintf("the body and the stored conversation are larger than %d bytes", maxBodyBytes)}
	}
	mayWait := x.bodyBytes <= smallBody
	x.bodyBytes += bytes
	x.parsing.release()
	return s.holdParsing(x, mayWait)
}

// parsingOwner counts a tenant's small bodies as one user's and its others as another's, since the real user is not
// known yet. So a short request does not wait for megabytes to be tokenized.
func parsingOwner(tenant string, length int) owner {
	if length <= smallBody {
		return owner{tenant, "small"}
	}
	return owner{tenant: tenant}
}

// parsingBytes estimates the peak memory of turning a body into tokens. An owner's further bodies are charged
// more, so that few are parsed at once. Its first is not, and so can overtake the further bodies of others.
func (b budget) parsingBytes(whose owner, length int, whole shape) int64 {
	bytes, size := int64(128<<10+12*length+256*whole.structures+16*whole.commas), b.parsing.size
	switch {
	case length <= smallBody || !b.parsing.has(whose):
	case length >= largeBody:
		bytes = max(bytes, size*2/5)
	default:
		bytes = max(bytes, size/8)
	}
	return min(bytes, b.parsing.largest())
}

// receive reads a body, and returns the lease that it needed for that, if any.
func (s *Server) receive(x *exchange) (text []byte, held *lease, err error) {
	length := int(x.request.ContentLength) // -1 if it is not declared
	if x.request.ContentLength > maxBodyBytes {
		return nil, nil, errTooLarge
	}
	markTenant(x.ctx, x.caller.Tenant)
	sizes := []int{min(length, smallBody), length}
	if length < 0 {
		sizes = []int{smallBody, largeBody, maxBodyBytes}
	}
	for _, size := range sizes {
		if size > smallBody {
			// Only a request without a lease may wait for one.
			larger, err := s.budget.bodies.acquire(x.ctx, owner{tenant: x.caller.Tenant}, int64(size), held == nil)
			held.release()
			held = larger
			if err != nil {
				s.discards.discardBody(x)
				return nil, nil, err
			}
			x.awaitBody()
		}
		stopWatching := x.watchUpload(held, size)
		text, err = readUpTo(x.request.Body, text, size+1)
		switch cutOff := stopWatching(); {
		case cutOff:
			return nil, held, errSlowUpload
		case errors.Is(err, io.EOF):
			x.bodyArrived()
			return text, held, nil
		case err != nil:
			return nil, held, describeReadError(err)
		}
	}
	return nil, held, errTooLarge
}

var errSlowUpload = &statusError{
	http.StatusTooManyRequests, rateLimited, "the body arrives too slowly while others wait for its memory: try again",
}

// watchUpload cuts off a body that is overdue while others wait for its lease. It returns a function that
// ends the watch, and reports whether the body was cut off.
func (x *exchange) watchUpload(held *lease, size int) (stop func() bool) {
	if held == nil {
		return func() bool { return false }
	}
	stopped, cutOff := make(chan struct{}), make(chan bool, 1)
	go func() {
		for wait := uploadGrace + time.Duration(size)*time.Second/uploadBytesPerSecond; ; wait = uploadGrace / 4 {
			select {
			case <-stopped:
				cutOff <- false
				return
			case <-time.After(wait):
			}
			if held.blocksOthers() {
				err := x.control.SetReadDeadline(time.Now())
				cutOff <- err == nil
				return
			}
		}
	}()
	return func() bool {
		close(stopped)
		return <-cutOff
	}
}

// readUpTo appends to text until it has length bytes, or returns io.EOF at the reader's end.
func readUpTo(r io.Reader, text []byte, length int) ([]byte, error) {
	text = append(make([]byte, 0, length), text...)
	for len(text) < length {
		n, err := r.Read(text[len(text):length])
		text = text[:len(text)+n]
		if err != nil && (len(text) < length || !errors.Is(err, io.EOF)) {
			return text, err
		}
	}
	return text, nil
}

func describeReadError(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return &statusError{http.StatusRequestTimeout, "request_timeout", "the body did not arrive in time"}
	}
	return &statusError{http.StatusBadRequest, invalidBody, "the body is cut short or badly framed"}
}

// awaitBody sets the deadline for the client to send the body.
func (x *exchange) awaitBody() {
	_ = x.control.SetReadDeadline(time.Now().Add(x.timeout)) // Not every ResponseWriter supports deadlines.
}

func (x *exchange) bodyArrived() {
	_ = x.control.SetReadDeadline(time.Time{})
	markBusy(x.ctx)
}

// hold swaps the lease for parsing for one of the replies stage, for a reply or a prompt in the engine.
// A request with a large body does not wait for it, as its tokens would take memory meanwhile.
func (s *Server) hold(x *exchange, user string, bytes int64) (err error) {
	mayWait := x.bodyBytes <= smallBody && !x.impatient
	if mayWait {
		x.parsing.release()
	}
	x.reply, err = s.budget.replies.acquire(x.ctx, owner{x.caller.Tenant, user}, bytes, mayWait)
	x.parsing.release()
	return err
}
