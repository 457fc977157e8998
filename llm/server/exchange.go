package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

// exchange is one request and its reply. It gives a client only so long for each read
// and write, so that one which stalls costs a goroutine for a while and nothing else.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	ctx     context.Context
	control *http.ResponseController
	timeout time.Duration

	// parsed lets the next large body be parsed. It may be called again.
	parsed func()

	status    int // once the headers are out
	streaming bool
	broken    bool        // a write has failed
	facts     []slog.Attr // for its line in the log
}

// serve wraps a handler in the guards, the reply to an error, the log and the metrics.
func (s *Server) serve(route string, access access, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		x := &exchange{ResponseWriter: w, request: r, ctx: r.Context(), control: http.NewResponseController(w), timeout: s.options.Timeout}
		if r.ContentLength != 0 {
			_ = x.control.SetReadDeadline(started.Add(x.timeout)) // Here and below: not every writer has deadlines.
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		answered, err := s.guard.admit(x, access != public)
		if !answered && err == nil {
			err = handle(x)
		}
		status := x.conclude(err)
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout)) // for what is still buffered

		level := slog.LevelInfo
		if status >= http.StatusInternalServerError {
			level = slog.LevelError
		} else if access != keyed && err == nil {
			level = slog.LevelDebug
		}
		s.metrics.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
		s.options.Logger.LogAttrs(context.WithoutCancel(x.ctx), level, "request", append([]slog.Attr{
			slog.String("route", route), slog.Int("status", status), slog.Duration("took", rounded(time.Since(started))),
		}, x.facts...)...)
	}
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }

// conclude tells the client of an error, if there is one, and returns the status to record.
func (x *exchange) conclude(err error) int {
	switch cancelled := errors.Is(err, context.Canceled); {
	case err == nil:
		return cmp.Or(x.status, http.StatusOK)
	case cancelled && errors.Is(context.Cause(x.ctx), errShutdown):
		err = errShutdown
	case cancelled || x.broken:
		err = errClientLeft
	}
	status, failure := describe(err)
	if status >= http.StatusInternalServerError { // A client's mistake may quote its text.
		x.facts = append(x.facts, slog.String("error", err.Error()))
	}
	if x.streaming {
		_ = x.send(failure) // Here and below: only a client that has left makes it fail.
		return status
	}
	if status == http.StatusTooManyRequests {
		x.Header().Set("Retry-After", "1")
	}
	_ = x.writeJSON(status, failure)
	return status
}

// largeBody is where parsing and tokenizing, which take some 50 times a body's size in
// memory, are done for one request at a time. Smaller ones never wait for that.
const largeBody = 256 << 10

// withBody reads a request's JSON for a handler.
func (s *Server) withBody(handle func(*exchange, *body) error) handler {
	return func(x *exchange) error {
		text, err := x.readAll()
		if err != nil {
			return err
		}
		if x.parsed = func() {}; len(text) >= largeBody {
			if err := s.parsing.Acquire(x.ctx, 1); err != nil {
				return err
			}
			x.parsed = sync.OnceFunc(func() { s.parsing.Release(1) })
			defer x.parsed()
		}
		b, err := parseBody(text)
		if err != nil {
			return err
		}
		return handle(x, b)
	}
}

func (x *exchange) readAll() ([]byte, error) {
	if x.request.ContentLength > maxBodyBytes {
		return nil, errTooLarge
	}
	text, err := io.ReadAll(http.MaxBytesReader(x.ResponseWriter, x.request.Body, maxBodyBytes))
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return nil, errTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &statusError{http.StatusRequestTimeout, "the body did not arrive in time"}
	case err != nil:
		return nil, &statusError{http.StatusBadRequest, "the body is cut short or badly framed"}
	}
	_ = x.control.SetReadDeadline(time.Time{})
	return text, nil
}

// WriteHeader implements http.ResponseWriter.
func (x *exchange) WriteHeader(status int) {
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

// Write implements http.ResponseWriter. Each piece has its own time, so a slow reader of a long reply gets it all.
func (x *exchange) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, 64<<10) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
		n, err := x.ResponseWriter.Write(piece)
		if err == nil && x.streaming {
			_ = x.control.Flush() // If that fails, so does the next write.
		}
		if written += n; err != nil {
			x.broken = true
			return written, err
		}
	}
	_ = x.control.SetWriteDeadline(time.Time{})
	return written, nil
}

func (x *exchange) answer(value any) error { return x.writeJSON(http.StatusOK, value) }

func (x *exchange) writeJSON(status int, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if x.parsed != nil { // A slow reader must not keep the turn.
		x.parsed()
	}
	x.Header().Set("Content-Type", "application/json")
	x.WriteHeader(status)
	_, err = x.Write(append(text, '\n'))
	return err
}

// send sends a value as a server-sent event. Until the first, an error can still have its own status.
func (x *exchange) send(value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return x.sendText(text)
}

func (x *exchange) sendText(text []byte) error {
	if !x.streaming {
		x.streaming = true
		x.Header().Set("Content-Type", "text/event-stream")
		x.Header().Set("X-Accel-Buffering", "no") // for nginx
		x.WriteHeader(http.StatusOK)
	}
	_, err := fmt.Fprintf(x, "data: %s\n\n", text)
	return err
}
