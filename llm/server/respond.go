package server

import (
	"crypto/rand"
	"strings"
	"time"
)

// usagePlace is where a stream has its usage.
type usagePlace int

const (
	withLastChoice usagePlace = iota // as clients that did not ask may expect a choice in every chunk
	inOwnChunk
	nowhere
)

// form is how one endpoint spells its replies.
type form struct {
	idPrefix, object, chunkObject string
	// choice spells a whole choice, or a piece of one in a stream.
	choice func(p piece, first bool) any
}

type envelope struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []any  `json:"choices"`
	Usage   *usage `json:"usage,omitempty"`
}

// choiceHead is what the choices of both endpoints have.
type choiceHead struct {
	Index    int     `json:"index"`
	Finish   *string `json:"finish_reason"`
	TokenIDs []int32 `json:"token_ids,omitzero"`
}

func (g *generation) head(p piece) choiceHead {
	head := choiceHead{Index: p.choice}
	if p.finish != "" {
		head.Finish = &p.finish
	}
	if g.withIDs {
		head.TokenIDs = []int32{}
		for _, token := range p.tokens[p.echoed:] {
			head.TokenIDs = append(head.TokenIDs, token.ID)
		}
	}
	return head
}

func (s *Server) respond(x *exchange, g *generation, f form) error {
	e := envelope{ID: f.idPrefix + rand.Text(), Object: f.object, Created: time.Now().Unix(), Model: g.name}
	if g.streams {
		e.Object = f.chunkObject
		return s.stream(x, g, f, e)
	}
	pieces := make([][]piece, len(g.prompts)*g.options.Samples)
	total, err := s.generate(x, g, func(p piece, _ usage) error {
		pieces[p.choice] = append(pieces[p.choice], p)
		return nil
	})
	if err != nil {
		return err
	}
	for _, parts := range pieces {
		e.Choices = append(e.Choices, f.choice(join(parts), true))
	}
	e.Usage = &total
	return x.answer(e)
}

func join(pieces []piece) (whole piece) {
	var reasoning, content strings.Builder
	for _, p := range pieces {
		reasoning.WriteString(p.Reasoning)
		content.WriteString(p.Content)
		whole.Calls, whole.tokens = append(whole.Calls, p.Calls...), append(whole.tokens, p.tokens...)
		whole.choice, whole.finish, whole.echoed = p.choice, p.finish, whole.echoed+p.echoed
	}
	whole.Reasoning, whole.Content = reasoning.String(), content.String()
	return whole
}

func (s *Server) stream(x *exchange, g *generation, f form, e envelope) error {
	begun := make([]bool, len(g.prompts)*g.options.Samples)
	unfinished := len(begun)
	total, err := s.generate(x, g, func(p piece, sofar usage) error {
		silent := p.Reasoning == "" && p.Content == "" && len(p.Calls) == 0 && p.finish == ""
		if silent && begun[p.choice] && !g.withIDs && !g.options.LogProbs {
			return nil
		}
		chunk := e
		chunk.Choices, begun[p.choice] = []any{f.choice(p, !begun[p.choice])}, true
		if p.finish != "" {
			if unfinished--; unfinished == 0 && g.usageAt == withLastChoice {
				chunk.Usage = &sofar
			}
		}
		return x.send(chunk)
	})
	if err == nil && g.usageAt == inOwnChunk {
		e.Choices, e.Usage = []any{}, &total
		err = x.send(e)
	}
	if err != nil {
		return err
	}
	return x.sendText([]byte("[DONE]"))
}
