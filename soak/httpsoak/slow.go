package httpsoak

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"
)

// unreadStreams asks for long streams, and reads none.
func unreadStreams(f *flooder) action {
	return func(ctx context.Context, _ int, random *rand.Rand) error {
		r := f.post(completionRoute, object{
			"prompt": f.tokens(random, 8), "max_tokens": f.context - 8, "ignore_eos": true, "stream": true,
			"logprobs": min(200, f.vocabulary), "n": 1 + 3*random.IntN(2),
		})
		if conn := f.open(ctx, f.server.head(r.tenant, r.route, len(r.body))+"\r\n"+string(r.body)); conn != nil {
			<-ctx.Done()
		}
		return nil
	}
}

// slowBodies announces bodies of all sizes, and sends them a byte at a time.
func slowBodies(f *flooder) action {
	sizes := []int{1000, 16_000, 250_000, 8_000_000}
	return func(ctx context.Context, client int, _ *rand.Rand) error {
		trickle(ctx, f.open(ctx, f.server.head(f.tenant, chatRoute, sizes[client%len(sizes)])+"\r\n"))
		return nil
	}
}

// slowHeaders never ends its headers. One client in 100 sends 4,000 of them first.
func slowHeaders(f *flooder) action {
	head := f.server.head(f.tenant, chatRoute, 0)
	few := head + "X-Slow: a"
	many := head + strings.Repeat("X-Padding: a\r\n", 4000) + "X-Slow: a"
	return func(ctx context.Context, client int, _ *rand.Rand) error {
		start := few
		if client%100 == 0 {
			start = many
		}
		trickle(ctx, f.open(ctx, start))
		return nil
	}
}

// open returns a connection on which some text has been sent, or nil. The server is free to drop it.
func (f *flooder) open(ctx context.Context, text string) net.Conn {
	conn, err := f.server.dial(ctx)
	if err != nil {
		return nil
	}
	if _, err := io.WriteString(conn, text); err != nil {
		return nil
	}
	f.events.add("%s: sent", f.name)
	return conn
}

// trickle sends a space every second, for as long as there is a connection.
func trickle(ctx context.Context, conn net.Conn) {
	for conn != nil {
		pause(ctx, time.Second)
		if _, err := io.WriteString(conn, " "); err != nil || ctx.Err() != nil {
			return
		}
	}
}
