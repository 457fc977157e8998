package server

import (
	"crypto/rand"

	"github.com/quire/quire/llm/internal/reply"
)

const maxTopLogProbs = 20

type chatChoice struct {
	choiceHead
	Message  *chatMessage  `json:"message,omitempty"`
	Delta    *chatMessage  `json:"delta,omitempty"`
	LogProbs *chatLogProbs `json:"logprobs"`
}

type chatMessage struct {
	Role      string     `json:"role,omitempty"`
	Content   any        `json:"content,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	Calls     []chatCall `json:"tool_calls,omitempty"`
}

type chatCall struct {
	Index    *int   `json:"index,omitempty"` // in a stream
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func (s *Server) chat(x *exchange, b *body) error {
	g := s.readOptions(b, 0, 1)
	g.options.LogProbs, g.options.ShowSpecial = b.flag("logprobs"), s.format.Markers()
	b.count("top_logprobs", &g.options.TopLogProbs, 0, maxTopLogProbs)
	readProbs(b, &g.options, "top_logprobs", maxTopLogProbs)
	if g.options.TopLogProbs > 0 && !g.options.LogProbs {
		b.fail("top_logprobs", "needs logprobs to be true")
	}
	g.oneCall = b.has("parallel_tool_calls") && !b.flag("parallel_tool_calls")
	b.refuse(unsupportedInChatAnswer)

	tokens, tools, err := s.readChat(b)
	if err != nil {
		return err
	}
	g.prompts, g.parser = []prompt{{tokens: tokens}}, func() *reply.Parser { return s.format.NewParser(tokens, tools) }
	err = s.respond(x, g, form{"chatcmpl-", "chat.completion", "chat.completion.chunk", func(p piece, first bool) any {
		c := chatChoice{choiceHead: g.head(p)}
		if g.options.LogProbs {
			c.LogProbs = s.chatLogProbs(p.tokens)
		}
		if message := spellMessage(p, first, g.streams); g.streams {
			c.Delta = message
		} else {
			c.Message = message
		}
		return c
	}})
	return renamed(err, "messages")
}

func spellMessage(p piece, first, streams bool) *chatMessage {
	m := &chatMessage{Reasoning: p.Reasoning}
	if first {
		m.Role = "assistant"
	}
	if p.Content == "" && len(p.Calls) > 0 && !streams {
		m.Content = (*string)(nil) // null, as OpenAI has it beside calls
	} else if p.Content != "" || first {
		m.Content = p.Content
	}
	for i, call := range p.Calls {
		c := chatCall{ID: "call_" + rand.Text(), Type: "function"}
		if c.Function.Name, c.Function.Arguments = call.Name, call.Arguments; streams {
			c.Index = new(p.firstCall + i)
		}
		m.Calls = append(m.Calls, c)
	}
	return m
}
