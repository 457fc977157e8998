// Package child runs servers in processes of their own, for soaks, benchmarks and tests.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Server is a process of quire serve.
type Server struct {
	Address string // of its HTTP server
	Hub     string // the address of its hub, if it has one

	process *os.Process
	log     *log
	exited  chan struct{}
	exitErr error // once exited is closed

	peakBytes atomic.Int64
}

// Start starts a server on a free port of loopback, and waits until it serves. It is killed if its
// resident memory passes a limit other than 0. Close it when done.
func Start(ctx context.Context, executable string, limitBytes int64, flags ...string) (*Server, error) {
	command := exec.Command(executable, append([]string{"serve", "--listen=127.0.0.1:0", "--log-json"}, flags...)...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { // Test the defaults.
		return strings.HasPrefix(variable, "QUIRE_") || strings.HasPrefix(variable, "GOMEMLIMIT=")
	})
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	command.Stderr, command.SysProcAttr = writer, withParent()
	err = command.Start()
	_ = writer.Close() // The child has its own.
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	s := &Server{process: command.Process, log: readLog(reader), exited: make(chan struct{})}
	go func() {
		s.exitErr = command.Wait()
		close(s.exited)
	}()
	if limitBytes > 0 {
		go s.watchMemory(limitBytes)
	}

	select {
	case s.Address = <-s.log.address:
		s.Hub = s.log.hub
		return s, nil
	case <-s.exited:
	case <-ctx.Done():
	}
	s.Close()
	return nil, fmt.Errorf("the server did not start: %w\n%s", errors.Join(s.exitErr, ctx.Err()), s.Notes())
}

// Close kills the server if it still runs, and reads the rest of its log.
func (s *Server) Close() {
	_ = s.Signal(os.Kill) // It fails if the server has exited.
	<-s.exited
	s.log.resume()
	<-s.log.ended
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) error {
	s.notePeak()
	return s.process.Signal(signal)
}

// PID returns the id of the server's process.
func (s *Server) PID() int { return s.process.Pid }

// Exited is closed when the server has exited.
func (s *Server) Exited() <-chan struct{} { return s.exited }

// ExitErr returns how a server that has exited ended.
func (s *Server) ExitErr() error { return s.exitErr }

// PeakBytes returns the server's peak resident memory, or 0 if the system does not tell it.
func (s *Server) PeakBytes() int64 {
	s.notePeak()
	return s.peakBytes.Load()
}

// watchMemory follows the server's peak until it exits, and kills it beyond a limit.
func (s *Server) watchMemory(limitBytes int64) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-s.exited:
			return
		case <-ticker.C:
		}
		if s.PeakBytes() > limitBytes {
			_ = s.process.Kill() // It fails if the server has exited.
		}
	}
}

// notePeak reads the server's peak resident memory, which only Linux tells, and only while it runs.
func (s *Server) notePeak() {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		s.peakBytes.Store(max(s.peakBytes.Load(), kibibytes<<10))
	}
}
