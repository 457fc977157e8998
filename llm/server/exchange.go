package server

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quire/quire/internal/serving"
)

// exchange is one request and its reply. It sets a deadline on each read and write,
// so that a stalled client costs only a goroutine, and only until the timeout.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	ctx     context.Context
	control *http.ResponseController
	timeout time.Duration
	caller  caller
	route   serving.Route // to its model, once that is chosen

	bodyBytes      int
	bodyShape      shape
	parsing, reply *lease
	impatient      bool // it never waits for memory

	json      *bufio.Writer // writes to the exchange; nil until the first JSON
	status    int           // 0 until the headers are sent
	streaming bool
	broken    bool        // a write has failed
	logAttrs  []slog.Attr // for its line in the log

	// errorEvent, unless nil, replaces OpenAI's shape of an error. In a stream it is an event named error.
	errorEvent func(status int, f failure) object
}

const (
	requestIDHeader   = "X-Request-Id"
	maxRequestIDBytes = 512
)

// requestID returns the caller's id if it is safe in a header and a log, and otherwise a new one.
func requestID(r *http.Request) string {
	id := r.Header.Get(requestIDHeader)
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if id == "" || len(id) > maxRequestIDBytes || strings.ContainsFunc(id, unprintable) {
		return "req_" + rand.Text()
	}
	return id
}

func newExchange(w http.ResponseWriter, r *http.Request, timeout time.Duration) *exchange {
	x := &exchange{
		ResponseWriter: w,
		request:        r,
		ctx:            r.Context(),
		control:        http.NewResponseController(w),
		timeout:        timeout,
	}
	if r.ContentLength != 0 {
		x.awaitBody()
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if strings.HasPrefix(r.URL.Path, anthropicRoute) {
		x.speakAnthropic()
	}
	return x
}

// serve wraps a handler in the guards, the reply to an error, the log and the metrics.
func (s *Server) serve(route string, access access, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		x := newExchange(w, r, s.options.Timeout)
		err := s.handle(x, access, handle)
		status := x.conclude(err)
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout)) // for what is still buffered

		level := slog.LevelInfo
		if status >= http.StatusInternalServerError && !errors.Is(err, errShutdown) {
			level = slog.LevelError
		} else if access != keyed && err == nil {
			level = slog.LevelDebug
		}
		s.metrics.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
		logAttrs := []slog.Attr{
			slog.String("route", route),
			slog.Int("status", status),
			slog.Duration("took", rounded(time.Since(started))),
			slog.String("request_id", w.Header().Get(requestIDHeader)),
		}
		if x.caller.Tenant != "" {
			logAttrs = append(logAttrs, slog.String("tenant", x.caller.Tenant))
		}
		if node := x.node(); node != "" {
			logAttrs = append(logAttrs, slog.String("node", node))
		}
		s.options.Logger.LogAttrs(x.ctx, level, "request", append(logAttrs, x.logAttrs...)...)
	}
}

func (s *Server) handle(x *exchange, access access, handle handler) error {
	defer func() {
		x.parsing.release()
		x.reply.release()
	}()
	answered, err := s.guard.admit(x, access != public)
	if answered || err != nil {
		return err
	}
	if access == keyed { // Polled and public routes keep answering while the server drains.
		if entered := s.inFlight.enter(); !entered {
			return errShutdown
		}
		defer s.inFlight.leave()
	}
	return handle(x)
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
	if status >= http.StatusInternalServerError { // Other errors may quote the client's text.
		x.logAttrs = append(x.logAttrs, slog.String("error", err.Error()))
	}
	var reply any = failure
	frame := "data: "
	if x.errorEvent != nil {
		reply, frame = x.errorEvent(status, failure), "event: error\ndata: "
	}
	if x.streaming {
		_ = x.sendFramed(frame, reply) // This and the write below fail only if the client has left.
		return status
	}
	if status == http.StatusTooManyRequests {
		x.Header().Set("Retry-After", "1")
	}
	if x.status == 0 {
		_ = x.writeJSON(status, reply)
	}
	return status
}

// node returns the name of the node that has begun to compute the request, if one of a cluster has.
func (x *exchange) node() string {
	if x.route == nil {
		return ""
	}
	return x.route.Node()
}

// WriteHeader implements http.ResponseWriter.
func (x *exchange) WriteHeader(status int) {
	x.status = status
	if node := x.node(); node != "" {
		x.Header().Set(nodeHeader, node)
	}
	x.ResponseWriter.WriteHeader(status)
}

// Write implements http.ResponseWriter. Each piece has its own deadline, so a slow reader of a long reply gets it all.
func (x *exchange) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, 64<<10) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
		n, err := x.ResponseWriter.Write(piece)
		if err == nil && x.streaming {
			_ = x.control.Flush() // If that fails, so does the next write.
		}
		written += n
		if err != nil {
			x.broken = true
			return written, err
		}
	}
	_ = x.control.SetWriteDeadline(time.Time{})
	return written, nil
}

func (x *exchange) answer(value any) error { return x.writeJSON(http.StatusOK, value) }

func (x *exchange) writeJSON(status int, value any) error {
	x.parsing.release() // A slow reader must not hold the memory for parsing.
	x.Header().Set("Content-Type", "application/json")
	x.WriteHeader(status)
	return x.writeFramed("", value, "\n")
}

// send sends a value as a server-sent event. Until the first event, an error can still have its own status.
func (x *exchange) send(value any) error { return x.sendFramed("data: ", value) }

// sendEvent sends an event with a name, which is also its type.
func (x *exchange) sendEvent(name string, members ...member) error {
	return x.sendFramed("event: "+name+"\ndata: ", append(object{{"type", name}}, members...))
}

func (x *exchange) sendFramed(before string, value any) error {
	if !x.streaming {
		x.streaming = true
		x.Header().Set("Content-Type", "text/event-stream")
		x.Header().Set("X-Accel-Buffering", "no") // for nginx
		x.WriteHeader(http.StatusOK)
	}
	return x.writeFramed(before, value, "\n\n")
}

func (x *exchange) writeFramed(before string, value any, after string) error {
	if x.json == nil {
		x.json = bufio.NewWriterSize(x, 8<<10)
	}
	return cmp.Or(encodeAll(x.json, literal(before), value, literal(after)), x.json.Flush())
}
