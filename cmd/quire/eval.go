package main

import (
	"encoding/json"
	"fmt"
	"os"
	"unicode/utf8"

	"github.com/quire/quire/internal/eval"
	"github.com/quire/quire/llm"
)

type evalCommand struct {
	Perplexity perplexityCommand `cmd:"" help:"Measure how well a model predicts a text, under any cache setting."`
}

type perplexityCommand struct {
	File         string     `arg:"" help:"The text, or - for standard input."`
	Tokens       count      `placeholder:"N" help:"Read only the first N tokens."`
	PromptTokens count      `placeholder:"N" help:"Prefill the first N tokens of each passage, and score only the rest (default 1)."`
	JSON         bool       `name:"json" help:"Print a JSON object."`
	Model        modelFlags `embed:"" group:"Model"`
}

func (p *perplexityCommand) Run(c *console) error {
	text, err := p.text(c)
	if err != nil {
		return err
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark", p.File)
	}
	return p.Model.with(c, func(model *llm.Model) error {
		r, err := eval.Perplexity(c.ctx, model, text, eval.Options{Tokens: int(p.Tokens), Prompt: int(p.PromptTokens)})
		if err != nil {
			return err
		} else if p.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		c.note("[%s; passages: %d, evicted tokens: %d, prefilled sparsely: %d; %.1f s]", r.Config, r.Passages, r.Evicted, r.Sparse, r.Seconds)
		_, err = fmt.Fprintf(c.out, "perplexity %.4f ± %.4f over %d tokens\n", r.Perplexity, r.Error, r.Scored)
		return err
	})
}

func (p *perplexityCommand) text(c *console) (text string, err error) {
	source := c.in
	if p.File != "-" {
		file, err := os.Open(p.File)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }() // It was only read.
		source = file
	}
	return readText(c.ctx, source)
}
