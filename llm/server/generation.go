package server

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/llm"
)

// generation is a parsed request for answers, on any route.
type generation struct {
	name     string
	options  llm.Request // all but the prompt
	prompts  []prompt
	parallel int // how many prompts are in the engine at once

	withIDs, streams  bool
	usageAt           usagePosition
	usageInEveryChunk bool
	echo, promptOnly  bool
	chat              bool
	keepsAnswer       bool // in memory, even if it is streamed
	breakpoints       []breakpoint
	keptBytes         int // of the request, that its route keeps
	toolBytes         int // that the engine keeps
	grammarBytes      int // for each prompt that runs
}

type prompt struct {
	request llm.Request // with Tokens
	text    string      // if the prompt was given as text
}

// piece is an increment of one choice. A reply that is not streamed is the same pieces, joined.
type piece struct {
	choice             int
	echo               *echo // set only in a choice's first piece
	Content, Reasoning string
	Calls              []llm.CallDelta
	scored             []scoredToken // if logprobs are wanted
	ids                []int32       // if they are wanted
	finish, stop       string
}

// calledTools is the finish of an answer that has made calls and has not been cut off.
const calledTools = "tool_calls"

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// run is a generation under way.
type run struct {
	*generation
	model   served
	scorer  *scorer
	metrics *metrics
	counts  *tokenCounts

	// With breakpoints: the prompt's cached tokens before they were pinned, and the time that pinning took.
	cachedBefore int
	pinning      time.Duration

	mu     sync.Mutex // guards emit and the fields below
	emit   func(piece, usage) error
	usage  usage
	timing llm.Usage // the maximum of each duration over all choices
	memory *lease
	bytes  int64 // how much of the lease is needed so far
}

// generate emits the pieces of all choices, one at a time, each with the usage so far.
func (s *modelServer) generate(x *exchange, g *generation, emit func(piece, usage) error) (usage, error) {
	if s.inCluster() && g.chat && g.options.LogProbs { // Resuming the answer on another node takes them.
		g.keepsAnswer = true
	}
	if err := s.check(x.ctx, g); err != nil {
		return usage{}, err
	}
	fixed, err := s.reserve(x, g)
	if err != nil {
		return usage{}, err
	}
	var forget func()
	g.options.Label, forget = s.newLabel(g.options.Tenant, g.options.Salt)
	defer forget()

	r := &run{
		generation: g, model: s.model, scorer: &s.scorer, metrics: s.metrics,
		counts: s.metrics.tokensOf(g.options.Tenant), emit: emit, memory: x.reply, bytes: fixed,
	}
	if len(g.breakpoints) > 0 {
		started := time.Now()
		request := g.prompts[0].request
		request.Label = g.options.Label
		r.cachedBefore, err = s.pinBreakpoints(x.ctx, request, g.breakpoints)
		if err != nil {
			return usage{}, err
		}
		r.pinning = time.Since(started)
	}
	group, ctx := errgroup.WithContext(x.ctx)
	group.SetLimit(g.parallel)
	for i := range g.prompts {
		group.Go(func() error { return r.answer(ctx, i) })
	}
	err = group.Wait()
	x.logAttrs = r.logAttrs()
	return r.usage, err
}

// choice is the state of one choice while it is generated.
type choice struct {
	called    bool
	undecided int // tokens since the last output, which the engine may still hold
	usage     llm.Usage
}

// answer emits the choices of one prompt.
func (r *run) answer(ctx context.Context, index int) (err error) {
	p := r.prompts[index]
	first := index * r.options.Samples
	p.request.MaxTokens = r.options.MaxTokens
	p.request.MaxUnread = r.options.MaxUnread
	p.request.Label = r.options.Label
	var echo *echo
	if r.echo {
		echo, err = r.echoOf(ctx, p)
		if err != nil {
			return err
		}
	}
	if r.promptOnly {
		return r.open(first, echo, llm.Usage{PromptTokens: len(p.request.Tokens), CachedTokens: r.cachedBefore})
	}

	var choices []choice
	for token, err := range r.model.Stream(ctx, p.request) {
		if len(r.breakpoints) > 0 { // Pinning has done a part of the prefill.
			token.Usage.CachedTokens = min(token.Usage.CachedTokens, r.cachedBefore)
			token.Usage.FirstToken += r.pinning
		}
		if err == nil && choices == nil {
			choices = make([]choice, r.options.Samples)
			err = r.open(first, echo, token.Usage)
		}
		if err != nil {
			return err
		}
		if echo != nil {
			token.Offset += echo.runes
		}
		if err := r.pass(ctx, first+token.Sample, &choices[token.Sample], token); err != nil {
			return err
		}
	}
	return nil
}

// open counts a prompt, and emits its echo, if it has one, for each of its choices.
func (r *run) open(first int, echo *echo, u llm.Usage) error {
	if r.echo && r.options.LogProbs { // Scoring has computed the whole prompt.
		u.CachedTokens = 0
	}
	r.counts.prompt.Add(int64(u.PromptTokens))
	r.counts.cached.Add(int64(u.CachedTokens))
	p := piece{echo: echo}
	if r.promptOnly {
		p.finish = string(llm.Length)
	} else {
		r.metrics.queue.Observe(u.Queued.Seconds())
		r.metrics.firstToken.Observe(u.FirstToken.Seconds())
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.usage.Prompt += u.PromptTokens
	r.usage.Total += u.PromptTokens
	r.usage.Details.Cached += u.CachedTokens
	for p.choice = first; echo != nil && p.choice < first+r.options.Samples; p.choice++ {
		if err := r.emit(p, r.usage); err != nil {
			return err
		}
	}
	return nil
}

// pass emits a token.
func (r *run) pass(ctx context.Context, index int, c *choice, token llm.Token) error {
	p := piece{choice: index, finish: string(token.Finish), stop: token.Stop}
	p.Content, p.Reasoning, p.Calls = token.Content, token.Reasoning, token.Calls
	generated := 0
	undecided := c.undecided
	c.undecided++
	if token.Content != "" || token.Reasoning != "" || len(token.Calls) > 0 {
		c.undecided = 0
	}
	if token.ID != llm.NoToken {
		generated = 1
		r.describe(&p, token)
		if c.usage.GeneratedTokens > 0 {
			r.metrics.betweenTokens.Observe((token.Usage.Generation - c.usage.Generation).Seconds())
		}
	}
	if r.chat {
		p.scored = nil
		for _, t := range token.ContentTokens {
			p.scored = append(p.scored, scoredToken{id: t.ID, logProb: t.LogProb, top: t.Top, part: t.Part})
		}
	}
	c.called = c.called || len(token.Calls) > 0
	if c.called && token.Finish == llm.Stopped {
		p.finish = calledTools
	}
	c.usage = token.Usage
	r.counts.generated.Add(int64(generated))

	bytes := r.tokenBytes() + 2*max(len(token.Text)-8, 0)
	if !r.keeps() { // It keeps only the tokens that may yet become content.
		bytes = answerTokenBytes + (c.undecided-undecided)*r.tokenBytes()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes += int64(bytes)
	if err := r.memory.cover(ctx, r.bytes); err != nil {
		return err
	}
	r.usage.Completion += generated
	r.usage.Total += generated
	t, u := &r.timing, token.Usage
	t.Queued, t.FirstToken = max(t.Queued, u.Queued), max(t.FirstToken, u.FirstToken)
	t.Generation = max(t.Generation, u.Generation)
	return r.emit(p, r.usage)
}

// describe adds a token's id and logprobs to a piece, if they are wanted.
func (r *run) describe(p *piece, token llm.Token) {
	if r.withIDs {
		p.ids = []int32{token.ID}
	}
	if r.options.LogProbs {
		p.scored = []scoredToken{scoredOf(token)}
	}
}

func (r *run) logAttrs() []slog.Attr {
	speed := 0.0
	decoded := r.usage.Completion - len(r.prompts)*r.options.Samples // Each choice's first token comes from prefill.
	if decoded > 0 && r.timing.Generation > time.Microsecond {
		speed = math.Round(10*float64(decoded)/r.timing.Generation.Seconds()) / 10
	}
	return []slog.Attr{
		slog.String("label", r.options.Label), slog.Duration("queued", rounded(r.timing.Queued)),
		slog.Duration("first_token", rounded(r.timing.FirstToken)), slog.Int("prompt_tokens", r.usage.Prompt),
		slog.Int("cached_tokens", r.usage.Details.Cached), slog.Int("completion_tokens", r.usage.Completion),
		slog.Float64("tokens_per_second", speed),
	}
}
