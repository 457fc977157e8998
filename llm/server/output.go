package server

import (
	"strings"

	"github.com/quire/quire/llm"
)

// output is one answer as blocks, in the order in which the model wrote them.
type output struct {
	blocks          []*outputBlock
	finish, stop    string
	usage           usage
	reasoningTokens int
}

type outputBlock struct {
	block
	index  int
	cutOff bool
	scored []scoredToken
	grown  strings.Builder
}

// listener turns a growing output into a stream's events. One block is open at a time.
type listener interface {
	began() error
	opened(*outputBlock) error
	grew(b *outputBlock, delta string, scored []scoredToken) error
	closed(*outputBlock) error
}

// unheard is the listener of an answer that is not streamed.
type unheard struct{}

func (unheard) began() error                                   { return nil }
func (unheard) opened(*outputBlock) error                      { return nil }
func (unheard) grew(*outputBlock, string, []scoredToken) error { return nil }
func (unheard) closed(*outputBlock) error                      { return nil }

// splitter adds the pieces of an answer to an output. It remembers its listener's first error.
type splitter struct {
	*output
	listener listener
	begun    bool
	current  *outputBlock
	calls    []*outputBlock
	err      error
}

// generateBlocks fills an output with the one answer of a chat. It tells the listener only if the reply is streamed.
func (s *modelServer) generateBlocks(x *exchange, g *generation, o *output, l listener) (err error) {
	if !g.streams {
		l = unheard{}
	}
	g.keepsAnswer = true
	sp := &splitter{output: o, listener: l}
	o.usage, err = s.generate(x, g, sp.add)
	if err != nil {
		return err
	}
	sp.begin()
	if g.promptOnly {
		o.finish = string(llm.Length)
	} else if len(o.blocks) == 0 {
		sp.open(block{kind: textBlock})
	}
	sp.close(o.finish == string(llm.Length))
	return sp.err
}

func (sp *splitter) add(p piece, soFar usage) error {
	sp.usage, sp.finish, sp.stop = soFar, p.finish, p.stop
	sp.begin()
	calls := p.Calls
	for len(calls) > 0 && calls[0].Index < len(sp.calls) { // The rest of an open call comes before any new text.
		sp.addCall(calls[0])
		calls = calls[1:]
	}
	if p.Reasoning != "" {
		sp.reasoningTokens = soFar.Completion
		sp.addText(reasoningBlock, p.Reasoning, nil)
	}
	if p.Content != "" || len(p.scored) > 0 {
		sp.addText(textBlock, p.Content, p.scored)
	}
	for _, call := range calls {
		sp.addCall(call)
	}
	return sp.err
}

func (sp *splitter) tell(event func() error) {
	if sp.err == nil {
		sp.err = event()
	}
}

func (sp *splitter) begin() {
	if !sp.begun {
		sp.begun = true
		sp.tell(sp.listener.began)
	}
}

func (sp *splitter) addText(kind blockKind, text string, scored []scoredToken) {
	if sp.current == nil || sp.current.kind != kind {
		sp.open(block{kind: kind})
	}
	sp.grow(sp.current, text, scored)
}

func (sp *splitter) addCall(delta llm.CallDelta) {
	if delta.Index == len(sp.calls) {
		sp.open(block{kind: callBlock, callID: delta.ID, name: delta.Name})
		sp.calls = append(sp.calls, sp.current)
	}
	if delta.Arguments != "" {
		sp.grow(sp.calls[delta.Index], delta.Arguments, nil)
	}
}

func (sp *splitter) open(b block) {
	sp.close(false)
	b.role = assistant
	sp.current = &outputBlock{block: b, index: len(sp.blocks)}
	sp.blocks = append(sp.blocks, sp.current)
	sp.tell(func() error { return sp.listener.opened(sp.current) })
}

func (sp *splitter) grow(b *outputBlock, delta string, scored []scoredToken) {
	b.grown.WriteString(delta)
	b.text = b.grown.String()
	b.scored = append(b.scored, scored...)
	sp.tell(func() error { return sp.listener.grew(b, delta, scored) })
}

func (sp *splitter) close(cutOff bool) {
	if sp.current != nil {
		sp.current.cutOff = cutOff
		sp.tell(func() error { return sp.listener.closed(sp.current) })
	}
}
