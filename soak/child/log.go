package child

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
)

// log reads a server's standard error.
type log struct {
	address chan string // gets the address once the server logs it
	hub     string      // which it logs before that
	stalled atomic.Bool // nothing more is read until resume
	resume  func()
	ended   chan struct{}
	kept    strings.Builder
}

func readLog(pipe io.ReadCloser) *log {
	resumed := make(chan struct{})
	l := &log{address: make(chan string, 1), ended: make(chan struct{})}
	l.resume = sync.OnceFunc(func() { close(resumed) })
	go func() {
		defer close(l.ended)
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			l.take(lines.Bytes())
			if l.stalled.Load() {
				<-resumed
			}
		}
		_ = pipe.Close() // Nothing was written to it.
	}()
	return l
}

func (l *log) take(line []byte) {
	const mostKept = 8 << 10
	var record struct{ Level, Msg, URL, Hub string }
	_ = json.Unmarshal(line, &record) // A crash is not logged in JSON, and so has no level.
	if record.Hub != "" {
		l.hub = record.Hub
	}
	if record.Msg == "serving" {
		l.address <- strings.TrimPrefix(record.URL, "http://")
	} else if record.Level != "INFO" && l.kept.Len() < mostKept {
		fmt.Fprintf(&l.kept, "%s\n", line)
	}
}

// Notes returns the first warnings, errors and crashes in the log of a server that has been closed.
func (s *Server) Notes() string { return s.log.kept.String() }

// StallLog stops reading the server's log for good.
func (s *Server) StallLog() { s.log.stalled.Store(true) }
