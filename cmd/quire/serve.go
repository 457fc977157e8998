package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os/signal"
	"syscall"
	"time"

	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

type serveCommand struct {
	Listen       string        `default:"127.0.0.1:8080" placeholder:"ADDR" help:"Address to listen on (default ${default})."`
	Keys         keyFlags      `embed:""`
	AllowNoKey   bool          `help:"Listen beyond loopback without a key."`
	AllowHost    []string      `placeholder:"NAME" help:"Admit this Host header on loopback, as a proxy sends it; may be repeated."`
	AllowOrigin  []string      `placeholder:"URL" help:"Admit pages from this origin, with CORS; may be repeated."`
	ShowTokens   bool          `help:"Show everybody's tokens in dumps and on the page."`
	Name         string        `placeholder:"NAME" help:"The model's name in /v1/models (default: that of --model)."`
	Timeout      time.Duration `default:"30s" placeholder:"TIME" help:"Time allowed for a client's headers, its body, and its reading of each piece (default ${default})."`
	DrainTimeout time.Duration `default:"30s" placeholder:"TIME" help:"Time allowed for running requests after SIGTERM or Ctrl-C (default ${default})."`
	LogLevel     slog.Level    `placeholder:"LEVEL" help:"debug, info (default), warn or error."`
	LogJSON      bool          `name:"log-json" help:"Log in JSON."`

	MaxTokens count          `placeholder:"N" group:"Requests" help:"End every answer at N tokens (default: at the context)."`
	Sampling  samplingFlags  `embed:"" group:"Requests"`
	Model     modelFlags     `embed:"" group:"Model"`
	Retrieval retrievalFlags `embed:"" group:"Embedding and reranking"`
	Node      nodeFlags      `embed:"" group:"Cluster"`
}

// Validate refuses a duration of 0, which the library would replace with its default.
func (s *serveCommand) Validate() error {
	if s.Timeout <= 0 || s.DrainTimeout <= 0 {
		return errors.New("--timeout and --drain-timeout must be above 0")
	}
	return nil
}

func (s *serveCommand) Run(c *console) error {
	keys, err := s.Keys.read()
	if err != nil {
		return err
	}
	// Listening first reports a taken port before a long download, not after.
	listener, err := s.listen(len(keys) > 0)
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // A log whose reader has gone loses lines, but does not end the server.
	log := logqueue.Wrap(s.logger(c))
	defer log.Flush()
	options := server.Options{
		Name: s.Name, MaxTokens: int(s.MaxTokens), Keys: keys,
		AllowHosts: s.AllowHost, AllowOrigins: s.AllowOrigin, ShowTokens: s.ShowTokens,
		Timeout: s.Timeout, DrainTimeout: s.DrainTimeout, Logger: slog.New(log),
	}
	reloads := s.Keys.watch(options.Logger)
	defer reloads.stop()

	node, err := s.Node.start(options.Logger)
	if err != nil {
		return errors.Join(err, listener.Close())
	}

	var models servedModels
	err = server.ServeLoading(c.ctx, listener, options, func() (*server.Server, error) {
		if err := models.open(c, &s.Model, &s.Retrieval, slog.New(warningsOnly{log})); err != nil {
			return nil, err
		}
		model := models[0]
		options.Embedder, options.Reranker = models.beside(llm.Embedding), models.beside(llm.Reranking)
		options.Sampling = new(server.DefaultSampling(model))
		s.Sampling.apply(options.Sampling)
		handler, err := server.New(model, options)
		if err != nil {
			return nil, err
		}
		if node != nil {
			if err := node.Attach(c.ctx, handler); err != nil {
				return nil, err
			}
			options.Logger.Info("serving as a node", "node", node.Name(), "hub", node.Address())
		}
		reloads.applyTo(handler)
		limitHeap()
		config := model.Config()
		options.Logger.Info("serving", "url", "http://"+listener.Addr().String(),
			"model", config.Model, "task", config.Task, "config", config.String())
		for _, m := range models[1:] {
			config := m.Config()
			options.Logger.Info("also serving", "model", config.Model, "task", config.Task, "config", config.String())
		}
		return handler, nil
	})
	if node != nil {
		node.Close()
	}
	return errors.Join(err, models.close())
}

func (s *serveCommand) listen(hasKey bool) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	} else if !address.IP.IsLoopback() && !hasKey && !s.AllowNoKey {
		return nil, fmt.Errorf("anyone who can reach %s could use the model: set --api-key, or --allow-no-key",
			s.Listen)
	}
	return net.ListenTCP("tcp", address)
}

func (s *serveCommand) logger(c *console) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.LogLevel}
	if s.LogJSON {
		return slog.New(slog.NewJSONHandler(c.errOut, options))
	}
	return slog.New(slog.NewTextHandler(c.errOut, options))
}

// warningsOnly keeps the actor system's notes on starting and stopping out of a log.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
