package httpsoak

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/quire/quire/soak/tiny"
)

// serveNaN checks a server of its own, on the tiny model with a NaN in its weights.
func (s *soak) serveNaN(ctx context.Context) error {
	dir := filepath.Join(s.dir, "nan")
	weights := tiny.Weights()
	copy(weights["model.layers.0.mlp.up_proj.weight"].Data, "\xff\xff\xff\xff")
	if err := tiny.Write(dir, weights); err != nil {
		return err
	}
	server, err := s.start(ctx, "--model="+dir)
	if err != nil {
		return err
	}
	defer server.Close()
	if err := server.checkBroken(ctx); err != nil {
		return err
	}
	s.events.add("%s: errors and no token", nanWeights)
	return server.stop(ctx)
}

// checkBroken wants a server to be unhealthy, and to answer with errors and no token.
func (c *client) checkBroken(ctx context.Context) error {
	if err := c.checkHealth(ctx, http.StatusServiceUnavailable); err != nil {
		return err
	}
	for _, r := range []request{
		post(quietTenant, chatRoute, object{"messages": userSays("hello")}),
		post(quietTenant, chatRoute, object{"messages": userSays("hello"), "stream": true, "temperature": 0}),
		post(quietTenant, completionRoute, object{"prompt": "hello", "echo": true, "logprobs": 1, "max_tokens": 0}),
	} {
		reply, err := c.expect(ctx, r, http.StatusInternalServerError)
		if err != nil {
			return err
		} else if bytes.Contains(reply, []byte(`"choices"`)) {
			return fmt.Errorf("%s gave a token: %.300s", r.route, reply)
		}
	}
	return c.checkHealth(ctx, http.StatusServiceUnavailable)
}
