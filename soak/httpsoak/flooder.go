package httpsoak

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// flood is many clients that each repeat an action.
type flood struct {
	name    string
	clients int
	shifts  bool // it needs --context-shift
	encodes bool // it needs an embedder and a reranker
	// prepare makes what the clients share, and returns their action.
	prepare func(f *flooder) action
}

// action is what a client does once. An error is a fault of the server's.
type action func(ctx context.Context, client int, random *rand.Rand) error

// flooder is a flood in a round.
type flooder struct {
	*round
	name, tenant string
	draining     bool // the server may answer 503
}

// floodUser is the user field of every flood's requests.
const floodUser = "flooder"

// underFloods does some work while the round's floods run. The first flood comes from the noisy tenant, and
// each other one from the noisy or the rival tenant.
func (r *round) underFloods(ctx context.Context, draining bool, work func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	flooding, finish := context.WithCancel(ctx)
	for i, each := range r.floods {
		f := &flooder{round: r, name: each.name, tenant: noisyTenant, draining: draining}
		if i > 0 && r.random.IntN(2) == 0 {
			f.tenant = rivalTenant
		}
		act := each.prepare(f)
		for client := range each.clients {
			random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
			group.Go(func() error { return f.repeat(flooding, act, client, random) })
		}
	}
	group.Go(func() error {
		defer finish()
		return work(ctx)
	})
	return group.Wait()
}

func (f *flooder) repeat(ctx context.Context, act action, client int, random *rand.Rand) error {
	for ctx.Err() == nil {
		actionCtx, cancel := context.WithCancel(ctx)
		err := act(actionCtx, client, random)
		cancel()
		if err != nil {
			return fmt.Errorf("the flood %s: %w", f.name, err)
		}
		// Clients that were refused would otherwise spin, and take the processors from the server.
		pause(ctx, time.Duration(random.Int64N(int64(time.Second))))
	}
	return nil
}

// post returns a request of the flood's.
func (f *flooder) post(route string, body object) request {
	body["user"] = floodUser
	return post(f.tenant, route, body)
}

// send sends a request and drops the reply. It may be refused for its size or for the load, or be cut off.
func (f *flooder) send(ctx context.Context, r request) error {
	var end tail
	f.events.add("%s: sent", f.name)
	if status, err := f.server.send(ctx, r, &end); err == nil {
		return f.judge(r, status, end)
	}
	return nil
}

// judge counts a reply, and returns an error if no flood should get it. A stream has its error at its end.
func (f *flooder) judge(r request, status int, end []byte) error {
	var failure struct {
		Error struct{ Code, Message string }
	}
	if start := bytes.LastIndex(end, []byte(`{"error":{`)); start >= 0 {
		_ = json.Unmarshal(end[start:], &failure) // Without a code, only a 200 passes.
	}
	code := failure.Error.Code
	switch {
	case code == "" && status == http.StatusOK:
		code = "answered"
	case code == "rate_limit_exceeded", code == "request_too_large", code == "context_length_exceeded":
	case code == "request_timeout":
	case code == "service_unavailable" && f.draining:
	case r.route == pinRoute && bytes.Contains(end, []byte("pins may take")):
		code = "over the limit"
	case bytes.Contains(end, []byte("the grammar is too complex")):
		code = "too complex"
	case code == "previous_response_not_found", code == "response_not_found":
	default:
		return fmt.Errorf("%s answered %d: %s", r.route, status, end)
	}
	f.events.add("%s: %s", f.name, code)
	return nil
}

// tail is a writer that keeps the last bytes.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const kept = 1 << 10
	*t = append(*t, data[max(len(data)-kept, 0):]...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(data), nil
}
