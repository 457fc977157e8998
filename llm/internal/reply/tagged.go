package reply

import (
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
)

// tagged is the layout of most models: thinking between tags, and then content and calls.
type tagged struct {
	tags  thinkingTags // empty if the model does not think
	calls *syntax
}

func (t *tagged) markup() []string { return append(t.calls.markup(), t.tags.opener, t.tags.closer) }

func (t *tagged) endOfThinking() string { return t.tags.before + t.tags.closer + t.tags.after }

func (t *tagged) start(promptEnd string) state {
	promptEnd = strings.TrimRight(promptEnd, space)
	switch {
	case t.tags.closer == "" || strings.HasSuffix(promptEnd, t.tags.closer):
		return answering
	case strings.HasSuffix(promptEnd, t.tags.opener):
		return thinking
	}
	return starting
}

func (t *tagged) leavesThinkingOpen(text string) bool {
	opens := t.tags.opener != "" && strings.HasPrefix(strings.TrimLeft(text, space), t.tags.opener)
	return opens && !strings.Contains(text, t.tags.closer)
}

func (t *tagged) grammar(g *grammarBuilder) (*grammar.Expr, error) {
	content, err := g.content()
	if err != nil {
		return nil, err
	}
	calls, err := g.calls(t.calls)
	if err != nil {
		return nil, err
	}
	blank := g.Repeat(g.Literal("\n"), 0, 2)
	gap := g.Literal(t.tags.after)
	if t.calls != &plainSyntax { // That is written back to the letter, so that the next turn reuses it.
		calls = g.Group(g.Sequence(blank, calls, g.Optional(g.Literal("\n"))))
	}
	direct := g.Choice(content, calls) // The reply has no thinking.
	afterThinking := g.Choice(g.Sequence(gap, content), g.Sequence(g.Optional(gap), calls))
	if g.allowsFreeText() {
		text := g.freeText(t.calls)
		afterThinking = g.Choice(t.freeAnswer(g, text, calls), g.Sequence(gap, calls))
		if g.rules.Start.State == starting {
			text = g.Subtract(text, g.Sequence(g.anySpace(), g.Literal(t.tags.opener), g.AnyText(nil)))
		}
		direct = t.freeAnswer(g, text, calls)
	}
	if g.rules.Start.State == answering {
		return direct, nil
	}
	rest := g.Sequence(g.TextWithout(t.tags.closer), g.markup(t.tags.closer), afterThinking)
	if g.rules.Start.State == thinking {
		return rest, nil
	}
	return g.Choice(direct, g.Sequence(blank, g.markup(t.tags.opener), rest)), nil
}

// freeAnswer matches text, calls, or text and then calls.
func (t *tagged) freeAnswer(g *grammarBuilder, text, calls *grammar.Expr) *grammar.Expr {
	if !t.calls.isBare() && !t.calls.leading {
		calls = g.Sequence(text, calls)
	}
	return g.Choice(g.wholeAnswer(text), calls)
}

func (t *tagged) newReader(r *Rules, constrained bool, out *output) reader {
	tr := &taggedReader{tags: t.tags, state: r.Start.State, out: out}
	if len(r.Callable) > 0 {
		rules := newCallRules(t.calls, r, constrained)
		tr.answer = &finder{callRules: rules, sink: out}
		if !constrained {
			tr.musing = newMusing(rules, out)
		}
	}
	return tr
}

// taggedReader reads a reply in the tagged layout.
type taggedReader struct {
	tags   thinkingTags
	state  state
	out    *output
	answer *finder // nil if there is nothing to call
	musing *musing // nil if calls in the thinking do not count

	blank      []byte // at the start, while thinking may follow
	hasThought bool   // the thinking has more than white space
	inGap      bool   // after the closer
}

func (r *taggedReader) read(in *input) {
	if r.state == starting {
		r.readStart(in)
	}
	if r.state == thinking {
		r.readThinking(in)
	}
	if r.state == answering {
		r.readAnswer(in)
	}
}

func (r *taggedReader) readStart(in *input) {
	r.blank = append(r.blank, in.takeSpace().text...)
	switch result := in.accept(r.tags.opener); result {
	case matched:
		r.state = thinking
	case failed:
		r.skipThinking(in)
	}
}

// skipThinking goes back to the start of a reply that has turned out to have none.
func (r *taggedReader) skipThinking(in *input) {
	in.span = span{text: string(r.blank) + in.text}
	r.state = answering
}

func (r *taggedReader) readThinking(in *input) {
	if !r.hasThought {
		r.think(in.takeSpace())
		if result := in.accept(r.tags.opener); result == waiting { // The model may repeat the end of the prompt.
			return
		}
		r.hasThought = true
	}
	text, closer := in.until(r.tags.closer)
	r.think(text)
	if closer != "" {
		in.take(len(closer))
		r.state, r.inGap = answering, true
		r.out.content.trimsStart = true
		r.musing.close(true)
	}
}

func (r *taggedReader) think(s span) {
	if r.musing != nil {
		r.musing.add(s)
	} else {
		r.out.think(s)
	}
}

func (r *taggedReader) readAnswer(in *input) {
	if r.inGap {
		if result := in.accept(r.tags.after); result == waiting {
			return
		}
		r.inGap = false
	}
	if !isBlank(in.text) {
		r.musing.dismiss()
	}
	if r.answer != nil {
		r.answer.read(in)
	} else {
		r.out.text(in.takeAll())
	}
}

func (r *taggedReader) finish(in *input) {
	r.read(in)
	switch {
	case r.state == starting:
		r.skipThinking(in)
	case r.state == thinking:
		r.think(in.takeAll())
		r.musing.close(in.ended)
	case r.inGap:
		in.takeAll()
	}
	if r.answer != nil {
		r.answer.finish(in)
	} else {
		r.out.text(in.takeAll())
	}
	if in.ended {
		r.musing.carryOut()
	}
	r.musing.dismiss()
}

func (r *taggedReader) thinking() bool { return r.state == thinking }

func (r *taggedReader) heldFrom(in *input) int {
	switch {
	case r.state == starting:
		return 0
	case r.answer != nil:
		return r.answer.heldFrom(in)
	}
	return in.offset
}
