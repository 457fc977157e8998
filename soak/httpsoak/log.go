package httpsoak

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"
)

// stallLog stops reading the server's log for good, and has the server log until it counts dropped lines.
func (r *round) stallLog(ctx context.Context) error {
	r.server.StallLog()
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
