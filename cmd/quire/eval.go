package main

import (
	"encoding/json"
	"fmt"

	"github.com/quire/quire/cmd/quire/internal/eval"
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
	return p.Model.with(c, func(model *llm.Model) error {
		r, err := eval.Perplexity(c.ctx, model, text, eval.Options{Tokens: int(p.Tokens), Prompt: int(p.PromptTokens)})
		if err != nil {
			return err
		} else if p.JSON {
			return json.NewEncoder(c.out).Encode(r)
		}
		c.note("[%s; passages: %d, evicted tokens: %d, prefilled sparsely: %d; %.1f s]",
			r.Config, r.Passages, r.Evicted, r.Sparse, r.Seconds)
		_, err = fmt.Fprintf(c.out, "perplexity %.4f ± %.4f over %d tokens\n", r.Perplexity, r.Error, r.Scored)
		return err
	})
}

func (p *perplexityCommand) text(c *console) (string, error) {
	if p.File != "-" {
		return readFile(c.ctx, p.File)
	}
	return readText(c.ctx, c.in, standardInput)
}
