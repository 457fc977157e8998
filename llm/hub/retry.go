package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	maxAttempts = 6                      // in a row, without progress
	firstPause  = 250 * time.Millisecond // doubles with each failed attempt
	maxPause    = 10 * time.Minute       // the longest that a server can make us wait
)

// after is replaced by tests, which do not wait.
var after = time.After

// A transient error may not recur if the request is repeated.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

func isTransient(err error) bool { return errors.As(err, new(transient)) }

// A throttled error comes from a server that said how long to wait.
type throttled struct {
	error
	wait time.Duration
}

// A progressed error ended an attempt that got further than all before it.
type progressed struct{ error }

func (p progressed) Unwrap() error { return p.error }

// retry repeats try while it fails with a transient error. Progress starts the count of attempts again.
func (c *client) retry(ctx context.Context, attempts int, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.As(err, new(progressed)) {
			failures = 1
		}
		if failures == attempts || !isTransient(err) {
			return err
		}
		pause := firstPause << (failures - 1)
		if busy, ok := errors.AsType[throttled](err); ok {
			if busy.wait > maxPause {
				return fmt.Errorf("%w: try again in %v", err, busy.wait)
			}
			pause = max(pause, busy.wait+time.Second) // The server rounds to seconds.
			c.logger.Warn("the hub asks for a pause", "wait", pause, "error", err)
		}
		select {
		case <-after(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// quotaUsedUp matches a RateLimit header with no requests remaining, and captures the seconds until there are more.
var quotaUsedUp = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// requestedWait returns how long a refusal asks us to wait. It is not positive if the refusal does not say.
func requestedWait(resp *http.Response) time.Duration {
	value := resp.Header.Get("Retry-After")
	quota := quotaUsedUp.FindStringSubmatch(resp.Header.Get("RateLimit"))
	if quota != nil && resp.StatusCode == http.StatusTooManyRequests {
		value = quota[1]
	}
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(resp.Header.Get("Date")); err == nil { // Our clock may differ from the server's.
		return until.Sub(sent)
	}
	return time.Until(until)
}
