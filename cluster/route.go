package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

// route is a model for the calls of one request. It is a serving.Route.
type route struct {
	node      *Node
	card      serving.Card
	own       *model // nil if only other nodes have it
	tokenizer *tokenizer.Tokenizer

	mu       sync.Mutex
	began    string // the name of the first node that has computed for it
	prepared result // of the last prompt, with its job
	prompts  int    // that have been prepared
	texts    int    // tokens, once they are prepared
}

func (m member) Route(ctx context.Context, card serving.Card) (_ serving.Route, err error) {
	for _, own := range m.models {
		if own.Card.Name == card.Name && own.Card.Task == card.Task {
			return &route{node: m.Node, card: own.Card, own: own, tokenizer: own.Engine.Tokenizer()}, nil
		}
	}
	r := &route{node: m.Node, card: m.liveCard(ctx, card)}
	r.tokenizer, err = m.catalog.tokenizerOf(ctx, r)
	return r, err
}

// liveCard returns the first card with the same name and task that a node still answers for. It takes a
// while until a card counts as absent, as when a cluster changes over to another template.
func (m member) liveCard(ctx context.Context, card serving.Card) serving.Card {
	alike, _ := m.Cards()
	alike = slices.DeleteFunc(alike, func(c serving.Card) bool { return c.Name != card.Name || c.Task != card.Task })
	for i := 0; i < len(alike) && len(alike) > 1; i++ {
		answers := func(b bid) bool { return !b.Unavailable && b.Limits.cover(limitsOf(alike[i])) }
		if slices.ContainsFunc(m.auction(ctx, alike[i], &routing.Job{}, ""), answers) {
			return alike[i]
		}
	}
	return card
}

func (r *route) Card() serving.Card { return r.card }

func (r *route) Node() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began
}

func (r *route) noteBegun(node string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.began = cmp.Or(r.began, node)
}

func (r *route) Tokenizer() *tokenizer.Tokenizer { return r.tokenizer }

// read makes a call that any node with the model can answer at once: this one, or else the one that has
// answered last.
func (r *route) read(ctx context.Context, c call) (result, error) {
	if r.own != nil {
		return r.own.execute(ctx, r.own.Own, &c, listener{})
	}
	p := &placement{route: r, call: &c, needs: limitsOf(r.card), bids: r.node.catalog.reader(r.card)}
	return p.run(ctx)
}

func (r *route) Encode(ctx context.Context, request llm.Request) ([]int32, error) {
	last, err := r.read(ctx, call{Method: encodeMethod, Request: &request})
	return last.Tokens, err
}

func (r *route) Prepare(ctx context.Context, request llm.Request) (llm.Request, error) {
	last, err := r.read(ctx, call{Method: prepareMethod, Request: &request})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.prepared = last
	r.prompts++
	return orZero(last.Request), err
}

// lastPrepared returns the job of the prompt that was prepared last if that has some tokens, and else nil. A request's
// prompts all have one scope. It also returns how many have been prepared.
func (r *route) lastPrepared(tokens []int32) (_ *routing.Job, prompts int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.prepared.Job == nil || !slices.Equal(r.prepared.Request.Tokens, tokens) {
		return nil, r.prompts
	}
	return r.prepared.Job, r.prompts
}

// Check saves the round trip to another node for a request's only prompt, as Stream will give the same error.
func (r *route) Check(ctx context.Context, request llm.Request) error {
	if job, prompts := r.lastPrepared(request.Tokens); r.own == nil && job != nil && prompts == 1 {
		return nil
	}
	_, err := r.read(ctx, call{Method: checkMethod, Request: &request})
	return err
}

// GrammarBytes is 0 without the model, as only the node that computes the answer compiles the grammar.
func (r *route) GrammarBytes(ctx context.Context, request llm.Request) (int, error) {
	if r.own == nil {
		return 0, nil
	}
	return r.own.Own.GrammarBytes(ctx, request)
}

func (r *route) PrepareTexts(ctx context.Context, request llm.TextRequest) (llm.TextRequest, int, error) {
	last, err := r.read(ctx, call{Method: prepareTextsMethod, Texts: &request})
	r.texts = last.Count
	return orZero(last.Texts), last.Count, err
}

// place returns the placement of a call with a prepared request.
func (r *route) place(ctx context.Context, c call) (*placement, error) {
	tokens := c.Request.Tokens
	p := &placement{route: r, call: &c}
	p.needs = limits{Context: min(len(tokens)+1, r.card.Context), PrefixCache: c.Method == pinMethod}
	if job, _ := r.lastPrepared(tokens); job != nil {
		p.job = *job
		return p, nil
	}
	last, err := r.read(ctx, call{Method: keysMethod, Request: c.Request})
	p.job = orZero(last.Job)
	return p, err
}

// compute makes a call with a prepared request on the best node for it.
func (r *route) compute(ctx context.Context, c call) (result, error) {
	p, err := r.place(ctx, c)
	if err != nil {
		return result{}, err
	}
	return p.run(ctx)
}

func (r *route) Explain(ctx context.Context, request llm.Request) (messages.Reuse, error) {
	last, err := r.compute(ctx, call{Method: explainMethod, Request: &request})
	return orZero(last.Reuse), err
}

func (r *route) ScorePrompt(ctx context.Context, request llm.Request, known int) ([]llm.Token, error) {
	last, err := r.compute(ctx, call{Method: scoreMethod, Request: &request, Known: known})
	return last.Scored, err
}

func (r *route) Pin(ctx context.Context, request llm.Request, pin serving.Pin) (int, error) {
	last, err := r.compute(ctx, call{Method: pinMethod, Request: &request, Pin: &pin})
	return last.Count, err
}

// pool makes a call with prepared texts. Those are placed by load alone.
func (r *route) pool(ctx context.Context, m method, request llm.TextRequest) (result, error) {
	p := &placement{route: r, call: &call{Method: m, Texts: &request}}
	p.job.Prompt, p.needs.Context = r.texts, r.card.Context
	return p.run(ctx)
}

func (r *route) Embed(ctx context.Context, request llm.TextRequest) (llm.Embeddings, error) {
	last, err := r.pool(ctx, embedMethod, request)
	return orZero(last.Embeddings), err
}

func (r *route) Rerank(ctx context.Context, request llm.TextRequest) (llm.Ranking, error) {
	last, err := r.pool(ctx, rerankMethod, request)
	return orZero(last.Ranking), err
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
