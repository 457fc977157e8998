package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/reply"
)

// A reply is held in memory, and so is what a slow client has yet to read of a stream. Its
// size is counted in alternatives of logprobs, of which a token is as large as four.
const maxReplySize, tokenSize = 1 << 22, 4

// generation is a request for completions of either kind, as it was read.
type generation struct {
	name    string
	options llm.Request // all but the prompt
	prompts []prompt

	withIDs, streams bool
	usageAt          usagePlace
	echo, echoOnly   bool
	// parser, if set, splits an answer into reasoning, content and calls.
	parser  func() *reply.Parser
	oneCall bool // keep only the first
}

type prompt struct {
	tokens []int32
	text   string // if it was given as that
}

// piece is more of one choice. A reply that is not streamed is the same pieces, joined.
type piece struct {
	choice int
	reply.Delta
	firstCall int // the number of those before it
	tokens    []llm.Token
	echoed    int // of the tokens, those that are the prompt's
	finish    string
}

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
	model   *llm.Model
	metrics *metrics

	mu     sync.Mutex // for emit and all below
	emit   func(piece, usage) error
	usage  usage
	timing llm.Usage // the longest of each time
}

// generate emits the pieces of all choices, one at a time, each with the usage so far.
func (s *Server) generate(x *exchange, g *generation, emit func(piece, usage) error) (usage, error) {
	if err := s.check(x.ctx, g); err != nil {
		return usage{}, err
	}
	x.parsed()
	g.options.Label = "r" + strconv.FormatInt(s.labels.Add(1), 10)
	if g.options.Salt != "" {
		s.salts.Store(g.options.Label, g.options.Salt)
		defer s.salts.Delete(g.options.Label)
	}

	r := &run{generation: g, model: s.model, metrics: s.metrics, emit: emit}
	group, ctx := errgroup.WithContext(x.ctx)
	group.SetLimit(max(min(s.model.Config().MaxQueue, s.model.Config().MaxSequences/g.options.Samples)/2, 1)) // A list of prompts must leave room for others.
	for i := range g.prompts {
		group.Go(func() error { return r.answer(ctx, i) })
	}
	err := group.Wait()
	x.facts = r.facts()
	return r.usage, err
}

// check finds the faults of every prompt before any is answered, and lowers MaxTokens to
// what a reply can hold.
func (s *Server) check(ctx context.Context, g *generation) error {
	room := maxReplySize / (g.options.Samples * (tokenSize + g.options.TopLogProbs)) // for the tokens of one choice of each prompt
	for i, p := range g.prompts {
		request := g.options
		if request.Tokens = p.tokens; g.echoOnly && len(p.tokens) > 1 { // It needs no room for an answer.
			request.Tokens = p.tokens[:len(p.tokens)-1]
		}
		err := s.model.Check(ctx, request)
		if g.echo {
			if room -= len(p.tokens); len(p.tokens) > s.model.ContextLength() {
				err = &llm.RequestError{Field: "prompt", Reason: fmt.Sprintf("the prompt has %d tokens, but echo takes at most the context's %d", len(p.tokens), s.model.ContextLength())}
			}
		}
		if err != nil {
			return inList(err, i, len(g.prompts))
		}
	}
	if room /= len(g.prompts); room < 1 {
		return &llm.RequestError{Field: "n", Reason: "the reply would be too large: lower n, logprobs or the number of prompts"}
	}
	g.options.MaxTokens = min(cmp.Or(g.options.MaxTokens, room), room)
	return nil
}

// choice is what is known of one so far.
type choice struct {
	parser *reply.Parser
	calls  int
	usage  llm.Usage
}

// answer emits the choices of one prompt.
func (r *run) answer(ctx context.Context, index int) error {
	request, first := r.options, index*r.options.Samples
	request.Tokens = r.prompts[index].tokens
	var echo piece
	if r.echo {
		var err error
		if echo, err = r.echoOf(ctx, r.prompts[index]); err != nil {
			return err
		}
	}
	if r.echoOnly {
		return r.open(first, echo, llm.Usage{PromptTokens: len(request.Tokens)})
	}

	var choices []choice
	echoed := utf8.RuneCountInString(echo.Content)
	for token, err := range r.model.Stream(ctx, request) {
		if err == nil && choices == nil {
			choices, err = make([]choice, request.Samples), r.open(first, echo, token.Usage)
		}
		if err == nil {
			token.Offset += echoed
			err = r.pass(first+token.Sample, &choices[token.Sample], token)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// open counts a prompt, and emits its echo for each of its choices.
func (r *run) open(first int, echo piece, u llm.Usage) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.usage.Prompt += u.PromptTokens; !r.echo || !r.options.LogProbs { // Scoring has computed it all.
		r.usage.Details.Cached += u.CachedTokens
	}
	if r.usage.Total = r.usage.Prompt + r.usage.Completion; r.echoOnly {
		echo.finish = string(llm.Length)
	} else {
		r.metrics.queue.Observe(u.Queued.Seconds())
		r.metrics.firstToken.Observe(u.FirstToken.Seconds())
	}
	for echo.choice = first; r.echo && echo.choice < first+r.options.Samples; echo.choice++ {
		if err := r.emit(echo, r.usage); err != nil {
			return err
		}
	}
	return nil
}

// pass emits a token.
func (r *run) pass(index int, c *choice, token llm.Token) error {
	p := piece{choice: index, Delta: reply.Delta{Content: token.Text}, finish: string(token.Finish), firstCall: c.calls}
	if r.parser != nil {
		r.parse(c, &p)
	}
	if token.ID != llm.NoToken {
		if p.tokens = []llm.Token{token}; c.usage.GeneratedTokens > 0 {
			r.metrics.betweenTokens.Observe((token.Usage.Generation - c.usage.Generation).Seconds())
		}
	}
	c.usage = token.Usage

	r.mu.Lock()
	defer r.mu.Unlock()
	r.usage.Completion, r.usage.Total = r.usage.Completion+len(p.tokens), r.usage.Total+len(p.tokens)
	t, u := &r.timing, token.Usage
	t.Queued, t.FirstToken, t.Generation = max(t.Queued, u.Queued), max(t.FirstToken, u.FirstToken), max(t.Generation, u.Generation)
	return r.emit(p, r.usage)
}

func (r *run) parse(c *choice, p *piece) {
	if c.parser == nil {
		c.parser = r.parser()
	}
	if p.Delta = c.parser.Push(p.Content); p.finish != "" {
		rest := c.parser.Flush()
		p.Reasoning, p.Content, p.Calls = p.Reasoning+rest.Reasoning, p.Content+rest.Content, append(p.Calls, rest.Calls...)
	}
	if r.oneCall {
		p.Calls = p.Calls[:min(len(p.Calls), 1-c.calls)]
	}
	if c.calls += len(p.Calls); c.calls > 0 && p.finish == string(llm.Stopped) {
		p.finish = "tool_calls"
	}
}

func (r *run) facts() []slog.Attr {
	speed := 0.0
	if later := r.usage.Completion - len(r.prompts)*r.options.Samples; later > 0 && r.timing.Generation > time.Microsecond {
		speed = math.Round(10*float64(later)/r.timing.Generation.Seconds()) / 10
	}
	return []slog.Attr{
		slog.String("label", r.options.Label), slog.Duration("queued", rounded(r.timing.Queued)), slog.Duration("first_token", rounded(r.timing.FirstToken)),
		slog.Int("prompt_tokens", r.usage.Prompt), slog.Int("cached_tokens", r.usage.Details.Cached), slog.Int("completion_tokens", r.usage.Completion),
		slog.Float64("tokens_per_second", speed),
	}
}
