package server

import "github.com/quire/quire/llm"

const maxTopLogProbs = 20

type chatCall struct {
	Index    *int   `json:"index,omitempty"` // in a stream
	ID       string `json:"id,omitempty"`
	Type     string `json:"type,omitempty"`
	Function struct {
		Name      string `json:"name,omitempty"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func (s *modelServer) chat(x *exchange, b *body) error {
	g := s.readOptions(x, b, 0, 1)
	g.options.LogProbs = b.flag("logprobs")
	b.count("top_logprobs", &g.options.TopLogProbs, 0, maxTopLogProbs)
	readProbs(b, &g.options, "top_logprobs", maxTopLogProbs)
	if g.options.TopLogProbs > 0 && !g.options.LogProbs {
		b.fail("top_logprobs", "needs logprobs to be true")
	}
	b.refuse(unsupportedInChatAnswer)
	if err := s.prepareChat(b, g, readChat(b, g.options)); err != nil {
		return renamed(err, "messages")
	}

	messageField := "message"
	if g.streams {
		messageField = "delta"
	}
	choice := func(p piece, first bool) object {
		var logProbs any
		if g.options.LogProbs {
			logProbs = object{{"content", chatLogProbs(s.model.Tokenizer(), p.scored)}}
		}
		return append(g.head(p), member{messageField, chatMessage(p, first, g.streams)}, member{"logprobs", logProbs})
	}
	err := s.respond(x, g, form{"chatcmpl-", "chat.completion", "chat.completion.chunk", choice})
	return renamed(err, "messages")
}

// prepareChat makes a conversation the prompt of a generation, unless the body has had an error.
func (s *modelServer) prepareChat(b *body, g *generation, chat llm.Request) error {
	if b.err() != nil {
		return b.err()
	}
	request, err := encoder(s.model.Prepare).run(chat)
	g.chat, g.prompts = true, []prompt{{request: request}}
	for _, tool := range chat.Tools {
		g.toolBytes += len(tool)
	}
	for _, name := range chat.AllowedTools {
		g.toolBytes += stringBytes + len(name)
	}
	return err
}

func chatMessage(p piece, first, streams bool) (m object) {
	if first {
		m = append(m, member{"role", "assistant"})
	}
	if p.Content == "" && len(p.Calls) > 0 && !streams {
		m = append(m, member{"content", nil}) // OpenAI sends null beside tool calls.
	} else if p.Content != "" || first {
		m = append(m, member{"content", textOf(p.Content)})
	}
	if p.Reasoning != "" {
		m = append(m, member{"reasoning_content", textOf(p.Reasoning)})
	}
	if len(p.Calls) == 0 {
		return m
	}
	return append(m, member{"tool_calls", listOf(len(p.Calls), func(i int) any {
		c := chatCall{ID: p.Calls[i].ID}
		if c.ID != "" {
			c.Type = "function"
		}
		c.Function.Name, c.Function.Arguments = p.Calls[i].Name, p.Calls[i].Arguments
		if streams {
			c.Index = new(p.Calls[i].Index)
		}
		return c
	})})
}
