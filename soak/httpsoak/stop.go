package httpsoak

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const hasSignals = runtime.GOOS != "windows"

// stop sends SIGTERM, after which the server must exit cleanly and in time.
func (c *server) stop(ctx context.Context) error {
	if !hasSignals {
		return nil
	}
	if err := c.terminate(); err != nil {
		return err
	}
	return c.awaitExit(ctx)
}

// drain is stop with a request that does not end. Meanwhile /ready must answer 503.
func (c *server) drain(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := c.beginRequest(ctx); err != nil {
		return fmt.Errorf("before SIGTERM: %w", err)
	}
	if err := c.terminate(); err != nil {
		return err
	}
	for deadline := time.Now().Add(c.timeout); time.Now().Before(deadline); {
		status, _, err := c.call(ctx, get("/ready"))
		if err != nil {
			return fmt.Errorf("after SIGTERM /ready never answered 503: %w", err)
		} else if status == http.StatusServiceUnavailable {
			return c.awaitExit(ctx)
		}
	}
	return fmt.Errorf("%v after SIGTERM /ready has not answered 503", c.timeout)
}

// beginRequest leaves the server waiting for a body until the context ends.
func (c *client) beginRequest(ctx context.Context) error {
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, c.head(quietTenant, completionRoute, 100)+"Expect: 100-continue\r\n\r\n")
	if err := errors.Join(err, conn.SetReadDeadline(time.Now().Add(c.timeout))); err != nil {
		return err
	}
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err == nil && !strings.Contains(line, "100 Continue") {
		err = fmt.Errorf("the server did not ask for the body, but said %q", line)
	}
	return err
}

func (c *server) terminate() error {
	return c.Signal(syscall.SIGTERM)
}

func (c *server) awaitExit(ctx context.Context) error {
	select {
	case <-c.Exited():
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(drainTimeout + c.timeout):
		return fmt.Errorf("the server still runs %v after SIGTERM", drainTimeout+c.timeout)
	}
	if c.ExitErr() != nil {
		return fmt.Errorf("after SIGTERM the server ended with %w", c.ExitErr())
	}
	return nil
}
