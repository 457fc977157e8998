package server

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// guest is a model for a request that another node has sent. Its calls are charged to their tenant and user as the
// server's own requests are, and count for draining. They do not wait to compute, as another node may have room.
type guest struct {
	*hosted
	requestBytes int
}

// admit returns an exchange without HTTP, which holds the request's memory until leave is called.
func (g guest) admit(ctx context.Context, tenant string) (x *exchange, leave func(), err error) {
	if entered := g.server.inFlight.enter(); !entered {
		return nil, nil, errShutdown
	}
	x = &exchange{ctx: ctx, caller: caller{Tenant: tenant}, bodyBytes: g.requestBytes, impatient: true}
	return x, func() {
		x.parsing.release()
		x.reply.release()
		g.server.inFlight.leave()
	}, nil
}

// parsed runs work that a request's own node would do with its lease for parsing.
func parsed[T any](ctx context.Context, g guest, tenant string, work func(context.Context) (T, error)) (T, error) {
	var none T
	x, leave, err := g.admit(ctx, tenant)
	if err != nil {
		return none, err
	}
	defer leave()
	if err := g.holdParsing(x); err != nil {
		return none, err
	}
	return work(context.WithoutCancel(ctx)) // As in encoder.run.
}

// holdParsing waits for a lease, but not for long. The other node holds one too, and two may wait for each other.
func (g guest) holdParsing(x *exchange) (err error) {
	const patience = 5 * time.Second
	b, whose := g.server.budget, parsingOwner(x.caller.Tenant, x.bodyBytes)
	if x.bodyBytes > smallBody {
		body, err := b.bodies.acquire(x.ctx, whose, int64(min(x.bodyBytes, maxBodyBytes)), false)
		if err != nil {
			return err
		}
		defer body.release()
	}
	whose.user += " guest"
	ctx, cancel := context.WithTimeout(x.ctx, patience)
	defer cancel()
	x.parsing, err = b.parsing.acquire(ctx, whose, b.parsingBytes(whose, x.bodyBytes, shape{}), true)
	if errors.Is(err, context.DeadlineExceeded) {
		return errBusy
	}
	return err
}

// computed runs work that takes some bytes of the replies stage, and gives it a label.
func computed[T any](
	ctx context.Context, g guest, whose scope, bytes int, work func(label string) (T, error),
) (T, error) {
	var none T
	x, leave, err := g.admit(ctx, whose.tenant)
	if err != nil {
		return none, err
	}
	defer leave()
	if err := g.server.hold(x, whose.user, int64(requestBytes+bytes)); err != nil {
		return none, err
	}
	label, forget := g.server.newLabel(whose.tenant, whose.salt)
	defer forget()
	return work(label)
}

func (g guest) Encode(ctx context.Context, r llm.Request) ([]int32, error) {
	return parsed(ctx, g, r.Tenant, func(ctx context.Context) ([]int32, error) { return g.hosted.Encode(ctx, r) })
}

func (g guest) Prepare(ctx context.Context, r llm.Request) (llm.Request, error) {
	return parsed(ctx, g, r.Tenant, func(ctx context.Context) (llm.Request, error) { return g.hosted.Prepare(ctx, r) })
}

func (g guest) PrepareTexts(ctx context.Context, r llm.TextRequest) (_ llm.TextRequest, tokens int, err error) {
	r, err = parsed(ctx, g, r.Tenant, func(ctx context.Context) (prepared llm.TextRequest, err error) {
		prepared, tokens, err = g.hosted.PrepareTexts(ctx, r)
		return prepared, err
	})
	return r, tokens, err
}

func (g guest) Pin(ctx context.Context, r llm.Request, p serving.Pin) (int, error) {
	return computed(ctx, g, scopeOf(&r), promptTokenBytes*len(r.Tokens), func(label string) (int, error) {
		r.Label = label
		return g.hosted.Pin(ctx, r, p)
	})
}

func (g guest) ScorePrompt(ctx context.Context, r llm.Request, known int) ([]llm.Token, error) {
	bytes := len(r.Tokens) * (promptTokenBytes + engineTokenBytes + alternativeBytes*r.TopLogProbs)
	return computed(ctx, g, scopeOf(&r), bytes, func(label string) ([]llm.Token, error) {
		r.Label = label
		return g.hosted.ScorePrompt(ctx, r, known)
	})
}

func (g guest) Embed(ctx context.Context, r llm.TextRequest) (llm.Embeddings, error) {
	return pooled(ctx, g, r, g.hosted.Embed)
}

func (g guest) Rerank(ctx context.Context, r llm.TextRequest) (llm.Ranking, error) {
	return pooled(ctx, g, r, g.hosted.Rerank)
}

func pooled[T any](
	ctx context.Context, g guest, r llm.TextRequest, run func(context.Context, llm.TextRequest) (T, error),
) (none T, err error) {
	r, tokens, err := g.hosted.PrepareTexts(ctx, r) // They are encoded, so this only checks and counts.
	if err != nil {
		return none, err
	}
	whose := scope{tenant: r.Tenant, salt: r.Salt, user: r.User}
	return computed(ctx, g, whose, textsBytes(g.card, r.Len(), tokens), func(label string) (T, error) {
		r.Label = label
		return run(ctx, r)
	})
}

func (g guest) Stream(ctx context.Context, r llm.Request) iter.Seq2[llm.Token, error] {
	return func(yield func(llm.Token, error) bool) {
		if err := g.stream(ctx, r, yield); err != nil {
			yield(llm.Token{}, err)
		}
	}
}

func (g guest) stream(ctx context.Context, r llm.Request, yield func(llm.Token, error) bool) error {
	x, leave, err := g.admit(ctx, r.Tenant)
	if err != nil {
		return err
	}
	defer leave()
	s := &modelServer{g.server, served{g.card, g.hosted}}
	bytes, err := s.reserve(x, &generation{
		options: r, prompts: []prompt{{request: r}}, streams: true, chat: true, keptBytes: 4 * g.requestBytes,
	})
	if err != nil {
		return err
	}
	var forget func()
	r.Label, forget = s.newLabel(r.Tenant, r.Salt)
	defer forget()
	for token, err := range g.hosted.Stream(ctx, r) {
		bytes += answerTokenBytes
		if err == nil {
			err = x.reply.cover(ctx, bytes)
		}
		if err != nil || !yield(token, nil) {
			return err
		}
	}
	return nil
}
