package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/quire/quire/llm"
)

type chatCommand struct {
	Model  modelFlags  `embed:"" group:"Model"`
	Answer answerFlags `embed:"" group:"Answer"`
}

const chatHelp = "Type a message. /cache shows the cache (/cache json as JSON); " +
	"/clear starts afresh; /exit or Ctrl-D leaves."

func (h *chatCommand) Run(c *console) error {
	return h.Model.with(c, func(model *llm.Model) error { return h.converse(c, model) })
}

func (h *chatCommand) converse(c *console, model *llm.Model) error {
	interactive := isTerminal(c.in)
	lines := newScanner(c.in)
	if interactive {
		c.note(chatHelp)
	} else {
		lines = newScanner(decoded(c.in))
	}
	var turns []llm.Message
	for {
		if interactive {
			_, _ = fmt.Fprint(c.errOut, "> ")
		}
		line, err := scan(c.ctx, lines, "a line of "+standardInput)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}

		switch command := strings.ToLower(strings.TrimSpace(line)); command {
		case "":
		case "/exit", "/quit":
			return nil
		case "/clear":
			turns = nil
		case "/cache", "/cache json":
			if err := c.showCache(model, command == "/cache json"); err != nil {
				return err
			}
		case "/help":
			c.note(chatHelp)
		default:
			turns = append(turns, llm.Message{Role: "user", Content: line})
			text, err := c.answer(model, h.Answer.request(model, turns))
			if bad, ok := errors.AsType[*llm.RequestError](err); ok && interactive && bad.Field == "prompt" {
				c.note("%v. The conversation is as it was; /clear starts afresh.", err)
				turns = turns[:len(turns)-1]
			} else if err != nil {
				return err
			} else {
				turns = append(turns, llm.Message{Role: "assistant", Content: text})
			}
		}
	}
}

// showCache prints the cache block by block. Between turns no sequence holds the conversation: it
// is only in the prefix cache.
func (c *console) showCache(model *llm.Model, asJSON bool) error {
	dump, err := model.Dump(c.ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(c.out).Encode(dump)
	}
	_, err = io.WriteString(c.out, dump.String()+dump.ByBlock())
	return err
}
