package httpsoak

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// log reads a server's standard error.
type log struct {
	address chan string // gets the address once the server logs it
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
	var record struct{ Level, Msg, URL string }
	_ = json.Unmarshal(line, &record) // A crash is not logged in JSON, and so has no level.
	if record.Msg == "serving" {
		l.address <- strings.TrimPrefix(record.URL, "http://")
	} else if record.Level != "INFO" && l.kept.Len() < mostKept {
		fmt.Fprintf(&l.kept, "%s\n", line)
	}
}

// notes returns the first warnings, errors and crashes of a log that has ended.
func (l *log) notes() string { return l.kept.String() }

// stallLog stops reading the server's log for good, and has the server log until it counts dropped lines.
func (r *round) stallLog(ctx context.Context) error {
	r.server.log.stalled.Store(true)
	err := r.server.raise(ctx, "quire_log_lines_dropped_total", func() error {
		var group errgroup.Group
		for range 200 {
			group.Go(func() error {
				_, err := r.server.expect(ctx, get("/v1/models"), http.StatusOK)
				return err
			})
		}
		return group.Wait()
	})
	if err != nil {
		return fmt.Errorf("with a log that nobody reads: %w", err)
	}
	r.events.add("%s: lines were dropped", unreadLog)
	return nil
}
