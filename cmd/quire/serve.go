package main

import (
	"net"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

type serveCommand struct {
	Listen string     `default:"127.0.0.1:8080" placeholder:"ADDR" help:"Address to listen on (default ${default})."`
	Model  modelFlags `embed:"" group:"Model"`
}

func (s *serveCommand) Run(c *console) error {
	// Listening first reports a taken port before a long download, not after.
	listener, err := new(net.ListenConfig).Listen(c.ctx, "tcp", s.Listen)
	if err != nil {
		return err
	}
	defer listener.Close() //nolint:errcheck // Serve has closed it, unless loading failed.
	return s.Model.with(c, func(model *llm.Model) error {
		c.note("serving %s on http://%s, with %v", model.Name(), listener.Addr(), model.Config())
		return server.Serve(c.ctx, listener, model)
	})
}
