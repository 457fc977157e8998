package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

type serveCommand struct {
	Listen       string        `default:"127.0.0.1:8080" placeholder:"ADDR" help:"Address to listen on (default ${default})."`
	APIKey       string        `name:"api-key" placeholder:"KEY" help:"Require this key. The variable keeps it out of the list of processes."`
	AllowNoKey   bool          `help:"Listen beyond loopback without a key."`
	AllowHost    []string      `placeholder:"NAME" help:"Admit this Host header on loopback, as a proxy sends it; may be repeated."`
	AllowOrigin  []string      `placeholder:"URL" help:"Admit pages from this origin, with CORS; may be repeated."`
	ShowTokens   bool          `help:"Show everybody's tokens in dumps and on the page."`
	Name         string        `placeholder:"NAME" help:"The model's name in /v1/models (default: that of --model)."`
	Timeout      time.Duration `default:"30s" placeholder:"TIME" help:"For a client's headers, its body, and its reading of each piece (default ${default})."`
	DrainTimeout time.Duration `default:"30s" placeholder:"TIME" help:"For running requests after SIGTERM or Ctrl-C (default ${default})."`
	LogLevel     slog.Level    `placeholder:"LEVEL" help:"debug, info (default), warn or error."`
	LogJSON      bool          `name:"log-json" help:"Log in JSON."`

	MaxTokens count         `placeholder:"N" group:"Requests" help:"End every answer at so many tokens (default: at the context)."`
	Sampling  samplingFlags `embed:"" group:"Requests"`
	Model     modelFlags    `embed:"" group:"Model"`
}

// Validate refuses a time of 0, which the library would take for its default.
func (s *serveCommand) Validate() error {
	if s.Timeout <= 0 || s.DrainTimeout <= 0 {
		return errors.New("--timeout and --drain-timeout must be above 0")
	}
	return nil
}

func (s *serveCommand) Run(c *console) error {
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	} else if !address.IP.IsLoopback() && s.APIKey == "" && !s.AllowNoKey {
		return fmt.Errorf("anyone who can reach %s could use the model: set --api-key, or --allow-no-key", s.Listen)
	}
	// Listening first reports a taken port before a long download, not after.
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close() //nolint:errcheck // Serve has closed it, unless loading failed.

	logger := slog.New(slog.NewTextHandler(c.errOut, &slog.HandlerOptions{Level: s.LogLevel}))
	if s.LogJSON {
		logger = slog.New(slog.NewJSONHandler(c.errOut, &slog.HandlerOptions{Level: s.LogLevel}))
	}
	return s.Model.with(c, func(model *llm.Model) error {
		sampling := server.DefaultSampling(model)
		s.Sampling.apply(&sampling)
		handler, err := server.New(model, server.Options{
			Name: s.Name, Sampling: &sampling, MaxTokens: int(s.MaxTokens),
			APIKey: s.APIKey, AllowHosts: s.AllowHost, AllowOrigins: s.AllowOrigin, ShowTokens: s.ShowTokens,
			Timeout: s.Timeout, DrainTimeout: s.DrainTimeout, Logger: logger,
		})
		if err != nil {
			return err
		}
		logger.Info("serving", "url", "http://"+listener.Addr().String(), "model", model.Config().Model, "config", model.Config().String())
		return handler.Serve(c.ctx, listener)
	})
}
