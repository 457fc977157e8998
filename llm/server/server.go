// Package server serves a model over HTTP, with the APIs of OpenAI and Anthropic, routes to embed and rerank and
// for its cache, metrics for Prometheus, and a page that shows the cache live.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// Options are a server's settings. Every field is optional.
type Options struct {
	// Name is the model's name in /v1/models. The default is the name that it was opened by.
	Name string
	// Embedder and Reranker serve /v1/embeddings and /v1/rerank beside the server's own model, under the names
	// that they were opened by. Open them with llm.Config.Beside.
	Embedder, Reranker *llm.Model
	// Sampling is what requests start from. The default is the model's own
	// recommendation, or else a temperature of 1.
	Sampling *llm.Sampling
	// MaxTokens is a ceiling: an answer ends there, whatever its request asks for.
	MaxTokens int

	// APIKey guards everything but /health, /ready and the page's files.
	APIKey string
	// Keys are further keys. With several keys in all, each belongs to a tenant. A lone key's holder is admin.
	Keys []Key
	// AllowHosts are names that the Host header may have on loopback, besides its own.
	// AllowOrigins are sites whose pages may call the server, by CORS. "*" admits all.
	AllowHosts, AllowOrigins []string
	// ShowTokens puts everybody's tokens in dumps and on the page.
	ShowTokens bool

	// Timeout is how long a client may take over its headers, over its body, and over
	// reading the next piece of a reply; and how long a request waits for memory. The default is 30 seconds.
	Timeout time.Duration
	// DrainTimeout is how long Serve lets running requests go on at its end. The default is 30 seconds.
	DrainTimeout time.Duration
	// Logger gets a line for each request, never with its text. With nil nothing is logged. No request
	// waits for it: lines are queued, and dropped while 1,024 are waiting.
	Logger *slog.Logger
}

const defaultTimeout = 30 * time.Second

// Server is an http.Handler for a model, and any beside it. It may be mounted under a prefix, with http.StripPrefix.
type Server struct {
	own     *llm.Model
	models  []*hosted // that one first
	cluster serving.Cluster
	options Options
	started time.Time

	guard     *guard
	mux       *http.ServeMux
	metrics   *metrics
	pins      pins
	scorer    scorer
	responses *store[*response]
	budget    budget
	discards  discards
	log       *logqueue.Handler

	inFlight    inFlight
	settingKeys sync.Mutex

	labels atomic.Int64
	salts  sync.Map // of the running requests that have one, by label
}

// New returns a server for a model with any task, which stays the caller's to close.
func New(model *llm.Model, options Options) (*Server, error) {
	if options.MaxTokens < 0 || options.Timeout < 0 || options.DrainTimeout < 0 {
		return nil, errors.New("the ceiling for max_tokens and the time-outs cannot be negative")
	}
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	options.DrainTimeout = cmp.Or(options.DrainTimeout, defaultTimeout)
	log := logqueue.Wrap(options.Logger)
	options.Logger = slog.New(log)
	s := &Server{
		own:       model,
		options:   options,
		started:   time.Now(),
		pins:      pins{byTenant: map[string][]*pin{}},
		scorer:    scorer{recent: newStore[*scoredPrompt](scoreStoreBytes)},
		responses: newStore[*response](responseStoreBytes),
		budget:    newBudget(options.Timeout),
		log:       log,
	}
	s.cluster = alone{s}
	if err := s.hostModels(); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(s)
	if model.Task() == llm.Generation {
		request := llm.Request{Tokens: []int32{0}, Sampling: &s.models[0].card.Sampling}
		if err := model.Check(context.Background(), request); err != nil {
			return nil, fmt.Errorf("the server's defaults: %w", err)
		}
	}
	var err error
	s.guard, err = newGuard(&options)
	if err != nil {
		return nil, err
	}
	s.mux = s.routes()
	return s, nil
}

// newLabel returns a request's name in dumps. Until forget is called, its salt shows whose the label is.
func (s *Server) newLabel(tenant, salt string) (label string, forget func()) {
	label = "r" + strconv.FormatInt(s.labels.Add(1), 10)
	if salt != "" {
		s.salts.Store(label, saltOf{tenant, salt})
	}
	return label, func() { s.salts.Delete(label) }
}

// forget drops what the server has kept of the chosen tenants' requests, except the pins that they hold by id
// and what was stored after some time.
func (s *Server) forget(chosen func(tenant string) bool, until time.Time) {
	s.scorer.recent.clear(chosen, until)
	s.responses.clear(chosen, until)
	s.pins.remove(func(tenant string, p *pin) bool { return chosen(tenant) && p.expires() })
}

// DefaultSampling returns what a model recommends, or else OpenAI's default.
func DefaultSampling(model *llm.Model) llm.Sampling {
	sampling, recommended := model.Sampling()
	if !recommended {
		sampling.Temperature = 1
	}
	return sampling
}
