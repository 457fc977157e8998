package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// get asks for a range of a file's bytes, or for all if the range is empty.
// The request, and each read of the body, fail if the server stalls.
func (c *client) get(ctx context.Context, file fileInfo, byteRange string) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(c.stallTimeout, func() {
		cancel(fmt.Errorf("no data for %v (HF_HUB_DOWNLOAD_TIMEOUT)", c.stallTimeout))
	})
	defer watchdog.Stop()
	resp, err := c.request(ctx, http.MethodGet, file.commit, file.name, byteRange)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = &watchedBody{resp.Body, ctx, cancel, watchdog, c.stallTimeout}
	return resp, nil
}

// A watchedBody is a response body with a stall timeout. The timer runs only during reads, so a
// slow disk or progress callback does not trip it.
type watchedBody struct {
	body     io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	timeout  time.Duration
}

func (b *watchedBody) Read(dst []byte) (int, error) {
	b.watchdog.Reset(b.timeout)
	defer b.watchdog.Stop()
	n, err := b.body.Read(dst)
	if err != nil {
		err = networkCause(b.ctx, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
