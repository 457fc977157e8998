package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/quire/quire/internal/logqueue"
)

var (
	errShutdown = &statusError{http.StatusServiceUnavailable, unavailable, "the server is shutting down"}
	errLoading  = &statusError{http.StatusServiceUnavailable, unavailable, "the model is loading"}
)

// Serve serves until the context ends. Then it answers new requests with 503, lets those that
// are running finish within DrainTimeout, and fails the rest.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	return ServeLoading(ctx, listener, s.options, func() (*Server, error) { return s, nil })
}

// ServeLoading is Serve for a server that load has yet to make. Meanwhile /health answers 200 and /ready 503,
// and other requests wait. Of the options only Timeout and Logger count.
func ServeLoading(ctx context.Context, listener net.Listener, options Options, load func() (*Server, error)) error {
	log := logqueue.Wrap(options.Logger)
	defer log.Flush()
	base := context.WithValue(context.WithoutCancel(ctx), listenerKey{}, listener.Addr())
	requests, cancel := context.WithCancelCause(base)
	defer cancel(errShutdown)
	front := &loading{loaded: make(chan struct{}), timeout: cmp.Or(options.Timeout, defaultTimeout)}
	conns := newConnections()
	server := &http.Server{
		Handler: front, ReadHeaderTimeout: front.timeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return requests },
		ConnContext: conns.withConnection, ConnState: conns.noteState, ErrorLog: slog.NewLogLogger(log, slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(conns.listen(listener)) }()

	s, err := load()
	if err != nil {
		return errors.Join(err, server.Close())
	}
	defer s.log.Flush()
	front.server = s
	close(front.loaded)
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}

	s.cluster.Drain()
	select {
	case <-s.inFlight.close():
	case <-time.After(s.options.DrainTimeout):
	}
	cancel(errShutdown)
	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second) // to send their errors
	defer stop()
	if err := server.Shutdown(grace); err != nil {
		return server.Close()
	}
	return nil
}

// loading is the handler in front of a server that may not be there yet.
type loading struct {
	timeout time.Duration
	loaded  chan struct{}
	server  *Server // once loaded is closed
}

func (l *loading) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case <-l.loaded:
	default:
		if r.URL.Path == "/ready" || r.URL.Path == "/health" {
			l.answerProbe(w, r)
			return
		}
	}
	select {
	case <-l.loaded:
		l.server.ServeHTTP(w, r)
	case <-r.Context().Done():
		panic(http.ErrAbortHandler) // Returning would answer 200.
	}
}

// answerProbe says that a server which is loading is alive, but not ready.
func (l *loading) answerProbe(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(requestIDHeader, requestID(r))
	x := newExchange(w, r, l.timeout)
	if r.URL.Path == "/ready" {
		x.conclude(errLoading)
	} else {
		x.conclude(x.answer(healthy))
	}
}

// inFlight counts the requests that draining waits for.
type inFlight struct {
	mu       sync.Mutex
	requests int
	drained  chan struct{} // nil until draining begins; closed once no request is left
}

// enter counts a request, unless draining has begun.
func (f *inFlight) enter() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.drained == nil {
		f.requests++
	}
	return f.drained == nil
}

func (f *inFlight) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests--
	if f.drained != nil && f.requests == 0 {
		close(f.drained)
	}
}

// close begins draining, and returns a channel that is closed at its end.
func (f *inFlight) close() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.drained != nil {
		return f.drained
	}
	f.drained = make(chan struct{})
	if f.requests == 0 {
		close(f.drained)
	}
	return f.drained
}

func (f *inFlight) draining() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.drained != nil
}
