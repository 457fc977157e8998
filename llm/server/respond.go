package server

import (
	"crypto/rand"
	"strings"
	"time"
)

// usagePosition is where a stream has its usage.
type usagePosition int

const (
	withLastChoice usagePosition = iota // the default, as clients may expect a choice in every chunk
	inOwnChunk
	nowhere
)

// form is the format of one endpoint's replies.
type form struct {
	idPrefix, object, chunkObject string
	// choice formats a whole choice, or a piece of one in a stream.
	choice func(p piece, first bool) object
}

// envelope is the fields that surround the choices in a reply, and in every chunk of a stream.
type envelope struct {
	id, object, model string
	created           int64
}

func (e *envelope) around(choices list, u *usage) object {
	o := object{{"id", e.id}, {"object", e.object}, {"created", e.created}, {"model", e.model}, {"choices", choices}}
	if u != nil {
		o = append(o, member{"usage", u})
	}
	return o
}

// head returns the fields of a choice that both endpoints share.
func (g *generation) head(p piece) object {
	head := object{{"index", p.choice}, {"finish_reason", nil}}
	if p.finish != "" {
		head[1].value = p.finish
	}
	if g.withIDs {
		head = append(head, member{"token_ids", listOfIDs(p.ids)})
	}
	return head
}

func (s *modelServer) respond(x *exchange, g *generation, f form) error {
	e := &envelope{id: f.idPrefix + rand.Text(), object: f.object, created: time.Now().Unix(), model: g.name}
	if g.streams {
		e.object = f.chunkObject
		return s.stream(x, g, f, e)
	}
	choices := make([]joined, len(g.prompts)*g.options.Samples)
	total, err := s.generate(x, g, func(p piece, _ usage) error {
		choices[p.choice].add(p)
		return nil
	})
	if err != nil {
		return err
	}
	whole := listOf(len(choices), func(i int) any { return f.choice(choices[i].whole(), true) })
	return x.answer(e.around(whole, &total))
}

// joined is the pieces of one choice so far.
type joined struct {
	piece
	reasoning, content strings.Builder
	arguments          [][]byte // by call
}

func (j *joined) add(p piece) {
	j.reasoning.WriteString(p.Reasoning)
	j.content.WriteString(p.Content)
	for _, call := range p.Calls {
		if call.Index == len(j.Calls) {
			j.Calls = append(j.Calls, call)
			j.arguments = append(j.arguments, nil)
		}
		j.arguments[call.Index] = append(j.arguments[call.Index], call.Arguments...)
	}
	j.scored, j.ids = append(j.scored, p.scored...), append(j.ids, p.ids...)
	j.choice, j.finish = p.choice, p.finish
	if p.echo != nil {
		j.echo = p.echo
	}
}

func (j *joined) whole() piece {
	j.Reasoning, j.Content = j.reasoning.String(), j.content.String()
	for i := range j.Calls {
		j.Calls[i].Arguments = string(j.arguments[i])
	}
	return j.piece
}

func (s *modelServer) stream(x *exchange, g *generation, f form, e *envelope) error {
	begun := make([]bool, len(g.prompts)*g.options.Samples)
	unfinished := len(begun)
	total, err := s.generate(x, g, func(p piece, soFar usage) error {
		silent := p.Reasoning == "" && p.Content == "" && len(p.Calls)+len(p.scored)+len(p.ids) == 0 && p.finish == ""
		if silent && begun[p.choice] {
			return nil
		}
		choice := f.choice(p, !begun[p.choice])
		begun[p.choice] = true
		if p.finish != "" {
			unfinished--
		}
		var u *usage
		if g.usageInEveryChunk || unfinished == 0 && g.usageAt == withLastChoice {
			u = &soFar
		}
		return x.send(e.around(listOf(1, func(int) any { return choice }), u))
	})
	if err == nil && g.usageAt == inOwnChunk {
		err = x.send(e.around(listOf(0, nil), &total))
	}
	if err != nil {
		return err
	}
	return x.send(literal("[DONE]"))
}
