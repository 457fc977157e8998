package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/quire/quire/llm"
)

type generateCommand struct {
	Prompt  *string     `arg:"" optional:"" help:"The prompt; standard input if absent or -."`
	Samples count       `placeholder:"N" group:"Answer" help:"Give N answers: samples, or the best beams."`
	Model   modelFlags  `embed:"" group:"Model"`
	Answer  answerFlags `embed:"" group:"Answer"`

	Constraint constraintFlags `embed:"" group:"Form of the answer"`
}

func (g *generateCommand) Run(c *console) error {
	constraint, err := g.Constraint.read(c.ctx)
	if err != nil {
		return err
	}
	prompt, err := g.prompt(c)
	if err != nil {
		return err
	}
	if prompt == "" {
		return errors.New("the prompt is empty")
	}
	return g.Model.with(c, func(model *llm.Model) error {
		request := g.Answer.request(model, []llm.Message{{Role: "user", Content: prompt}})
		request.Samples = int(g.Samples)
		constraint.apply(&request)
		if request.Samples > 1 {
			return c.answers(model, request)
		}
		_, err := c.answer(model, request)
		return err
	})
}

func (g *generateCommand) prompt(c *console) (string, error) {
	if g.Prompt != nil && *g.Prompt != "-" {
		return *g.Prompt, nil
	}
	if isTerminal(c.in) {
		c.note("Type the prompt, then Ctrl-D.")
	}
	text, err := readText(c.ctx, c.in, standardInput)
	// A final newline comes from the file or from echo, and is not part of the prompt.
	return strings.TrimSuffix(text, "\n"), err
}

// answer streams an answer to standard output, and prints its statistics to standard error.
func (c *console) answer(model *llm.Model, request llm.Request) (string, error) {
	var text strings.Builder
	var last llm.Token
	for token, err := range model.Stream(c.ctx, request) {
		if err == nil {
			_, err = io.WriteString(io.MultiWriter(c.out, &text), shown(request, token))
		}
		if err != nil {
			if text.Len() > 0 {
				c.note("")
			}
			return "", err
		}
		last = token
	}
	if _, err := fmt.Fprintln(c.out); err != nil {
		return "", err
	}
	c.note("%s", summary(last, model.ContextLength(), request))
	return text.String(), checkWhole(request, last)
}

// answers prints several answers once all have ended, each followed by its statistics.
func (c *console) answers(model *llm.Model, request llm.Request) error {
	results, err := model.GenerateAll(c.ctx, request)
	for _, result := range results {
		var text strings.Builder
		for _, token := range result.Tokens {
			text.WriteString(shown(request, token))
		}
		if _, err := fmt.Fprintln(c.out, &text); err != nil {
			return err
		}
		last := result.Tokens[len(result.Tokens)-1]
		c.note("%s", summary(last, model.ContextLength(), request))
		err = cmp.Or(err, checkWhole(request, last))
	}
	return err
}

func summary(last llm.Token, context int, request llm.Request) string {
	u := last.Usage
	prefill := speed(u.PromptTokens-u.CachedTokens, u.FirstToken)
	decode := speed(u.GeneratedTokens-1, u.Generation)
	if request.Beams > 1 { // Beam search delivers all tokens at the end, so their timing means nothing.
		prefill = ""
		decode = fmt.Sprintf(", score %.4f", last.Score)
	}
	line := fmt.Sprintf("[prompt: %s, %d from the cache%s; answer: %s%s",
		english.Plural(u.PromptTokens, "token", ""), u.CachedTokens, prefill,
		english.Plural(u.GeneratedTokens, "token", ""), decode)
	if u.DroppedTokens > 0 {
		line += fmt.Sprintf("; %d shifted out of the context", u.DroppedTokens)
	}
	if u.EvictedTokens > 0 {
		line += fmt.Sprintf("; %d evicted", u.EvictedTokens)
	}
	switch {
	case last.Finish != llm.Length:
	case u.GeneratedTokens == request.MaxTokens:
		line += "; cut off at --max-tokens"
	case u.PromptTokens+u.GeneratedTokens == context:
		line += fmt.Sprintf("; cut off: the context of %d is full", context)
	default:
		line += "; cut off: the cache is full"
	}
	return line + "]"
}

func speed(tokens int, took time.Duration) string {
	if tokens == 0 || took == 0 {
		return ""
	}
	return fmt.Sprintf(", %.1f tokens/s", float64(tokens)/took.Seconds())
}
