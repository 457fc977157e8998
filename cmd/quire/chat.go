package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/quire/quire/cmd/quire/internal/editor"
	"github.com/quire/quire/llm"
)

type chatCommand struct {
	Model  modelFlags  `embed:"" group:"Model"`
	Answer answerFlags `embed:"" group:"Answer"`
}

const chatHelp = "Type a message; Alt-Enter starts a new line, and Ctrl-C ends an answer.\n" +
	"/cache shows the cache (/cache json as JSON); /clear starts afresh; /exit or Ctrl-D leaves."

func (h *chatCommand) Run(c *console) error {
	return h.Model.with(c, func(model *llm.Model) error { return h.converse(c, model) })
}

func (h *chatCommand) converse(c *console, model *llm.Model) error {
	if isTerminal(c.in) {
		c.note(chatHelp)
		c.onInterrupt.Store(new(context.CancelFunc(func() {}))) // There is no answer to end yet.
		defer c.onInterrupt.Store(nil)
	}
	read := c.messageReader()
	var turns []llm.Message
	for {
		message, err := read(c.ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}

		switch command := strings.ToLower(strings.TrimSpace(message)); command {
		case "":
		case "/exit", "/quit":
			return nil
		case "/clear":
			turns = nil
		case "/cache", "/cache json":
			err = c.showCache(model, command == "/cache json")
		case "/help":
			c.note(chatHelp)
		default:
			turns, err = h.takeTurn(c, model, turns, message)
		}
		if err != nil {
			return err
		}
	}
}

// messageReader returns a function that reads the next message: with the editor if the terminal can show it,
// and otherwise from a line.
func (c *console) messageReader() func(context.Context) (string, error) {
	const source = "a line of " + standardInput
	if !isTerminal(c.in) {
		lines := newScanner(decoded(c.in))
		return func(ctx context.Context) (string, error) { return scan(ctx, lines, source) }
	}
	if isTerminal(c.errOut) && os.Getenv("TERM") != "dumb" {
		return editor.New(c.in, c.errOut).Read
	}
	lines := newScanner(c.in)
	return func(ctx context.Context) (string, error) {
		_, _ = fmt.Fprint(c.errOut, editor.Prompt)
		return scan(ctx, lines, source)
	}
}

// takeTurn answers a message, and returns the conversation with both. On a terminal, the chat goes on after
// Ctrl-C or a refused message.
func (h *chatCommand) takeTurn(
	c *console, model *llm.Model, turns []llm.Message, message string,
) ([]llm.Message, error) {
	const unchanged = "%v. The conversation is as it was; /clear starts afresh."
	if err := checkText(message, "the message"); err != nil { // Only a paste can fail: lines are checked when read.
		c.note(unchanged, err)
		return turns, nil
	}
	interactive := isTerminal(c.in)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if interactive {
		c.onInterrupt.Store(&cancel)
	}

	var shown strings.Builder
	turn := &console{ctx: ctx, out: io.MultiWriter(c.out, &shown), errOut: c.errOut}
	asked := append(slices.Clip(turns), llm.Message{Role: "user", Content: message})
	text, err := turn.answer(model, h.Answer.request(model, asked))
	bad, refused := errors.AsType[*llm.RequestError](err)
	interrupted := errors.Is(err, context.Canceled) && c.ctx.Err() == nil
	switch {
	case interrupted && shown.Len() == 0:
		c.note("\n[stopped before the answer; the conversation is as it was]")
		return turns, nil
	case interrupted:
		c.note("[stopped; the conversation keeps the answer so far]")
		text = shown.String()
	case refused && interactive && bad.Field == "prompt":
		c.note(unchanged, err)
		return turns, nil
	case err != nil:
		return nil, err
	}
	return append(asked, llm.Message{Role: "assistant", Content: text}), nil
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
