package main

import (
	"os"

	"github.com/quire/quire/cmd/quire/internal/demo"
)

type demoCommand struct {
	File *string `arg:"" optional:"" help:"A script of cache commands, or - for standard input; the tour if absent."`
}

func (d *demoCommand) Run(c *console) error {
	switch {
	case d.File == nil:
		return demo.Tour(c.ctx, c.out)
	case *d.File == "-":
		if isTerminal(c.in) {
			c.note("Type commands, such as: append A 20. Ctrl-D leaves.")
		}
		return demo.Run(c.ctx, decoded(c.in), c.out)
	}
	script, err := os.Open(*d.File)
	if err != nil {
		return err
	}
	defer func() { _ = script.Close() }() // It was only read.
	return demo.Run(c.ctx, decoded(script), c.out)
}
