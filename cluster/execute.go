package cluster

import (
	"context"
	"fmt"

	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// execute carries out a call on one of the node's models, through its Own or its Guest.
func (m *model) execute(ctx context.Context, via serving.Model, c *call, l listener) (r result, err error) {
	switch c.Method {
	case encodeMethod:
		r.Tokens, err = via.Encode(ctx, *c.Request)
	case prepareMethod:
		r.Request = new(llm.Request)
		*r.Request, err = via.Prepare(ctx, *c.Request)
		if err == nil { // It saves the caller a round trip.
			r.Job, err = m.jobOf(*r.Request)
		}
	case checkMethod:
		err = via.Check(ctx, *c.Request)
	case prepareTextsMethod:
		r.Texts = new(llm.TextRequest)
		*r.Texts, r.Count, err = via.PrepareTexts(ctx, *c.Texts)
	case keysMethod:
		r.Job, err = m.jobOf(*c.Request)
	case tokenizerMethod:
		r.Data = m.tokenizer
	default:
		return m.compute(ctx, via, c, l)
	}
	return r, err
}

// jobOf returns the job for a prepared request's prompt.
func (m *model) jobOf(request llm.Request) (*routing.Job, error) {
	job := &routing.Job{Stride: m.directory.stride, Prompt: len(request.Tokens)}
	digests, err := m.replica.Digests(request)
	blocks := job.Stride / m.Engine.Config().BlockSize
	for end := blocks; end <= len(digests) && len(job.Keys) < maxKeys; end += blocks {
		job.Keys = append(job.Keys, routing.KeyOf(digests[end-1]))
	}
	return job, err
}

// maxKeys keeps a tender within one message. It covers a million tokens.
const maxKeys = 1 << 15

// compute carries out a call that the node has won at auction.
func (m *model) compute(ctx context.Context, via serving.Model, c *call, l listener) (r result, err error) {
	t := *c.Terms
	if wait, taken := m.take(&t); !taken {
		return result{Outbid: wait}, nil
	}
	defer m.done(&t.Prompt)
	defer m.done(&t.Answers)
	var request llm.Request
	if c.Request != nil {
		request = *c.Request
		request.Source = m.source(&t)
	}
	switch c.Method {
	case explainMethod:
		reuse, err := via.Explain(ctx, request)
		return result{Reuse: &reuse}, err
	case streamMethod:
		err = m.stream(ctx, via, request, &t, l)
	case scoreMethod:
		r.Scored, err = via.ScorePrompt(ctx, request, c.Known)
	case pinMethod:
		r.Count, err = via.Pin(ctx, request, *c.Pin)
	case embedMethod:
		r.Embeddings = new(llm.Embeddings)
		*r.Embeddings, err = via.Embed(ctx, *c.Texts)
	case rerankMethod:
		r.Ranking = new(llm.Ranking)
		*r.Ranking, err = via.Rerank(ctx, *c.Texts)
	case importMethod:
		if !m.node.clears.allAmong(c.Clears) {
			return r, unavailable("the prefix may have been cleared while its node was away")
		}
		return r, m.replica.Import(ctx, m.source(&t), *c.Prompt)
	default:
		return r, fmt.Errorf("there is no method %d", c.Method)
	}
	if err == nil {
		m.requests.Add(1)
	}
	return r, err
}

func (m *model) stream(ctx context.Context, via serving.Model, request llm.Request, t *terms, l listener) error {
	n := m.node
	defer context.AfterFunc(n.draining, func() {
		n.counters.offered.Add(1)
		l.leaving()
	})()
	first := true
	for token, err := range via.Stream(ctx, request) {
		if err != nil {
			return err
		}
		if first {
			first = false
			m.done(&t.Prompt)
			m.promptTokens.Add(int64(token.Usage.PromptTokens))
			m.cachedTokens.Add(int64(token.Usage.CachedTokens))
		}
		if more := l.token(token); !more {
			break
		}
	}
	return nil
}
