package reply

import (
	"regexp"
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/schema"
)

// harmony is the layout of gpt-oss. A reply is a series of messages, each with a header that names its
// channel and, for a call, its recipient. The tokens <|return|> and <|call|> end it, and so are in no grammar.
type harmony struct{}

const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"
	harmonyNext      = harmonyEnd + harmonyStart + "assistant"
)

var (
	harmonyEnders    = []string{harmonyEnd, harmonyStart, harmonyChannel, "<|call|>", "<|return|>"}
	harmonyRecipient = regexp.MustCompile(`\bto=([^\s<]+)`)
	harmonyAnalysis  = regexp.MustCompile(`<\|channel\|>\s*analysis`)

	// The model's spacing is not the template's, so any is allowed.
	harmonyArguments = argumentSyntax{open: "{", close: "}", Arguments: schema.Arguments{
		Values: schema.JSON, BeforeName: `"`, AfterName: `":`, Separator: ",",
	}}
)

func harmonyHeader(channel string) string { return harmonyChannel + channel + harmonyMessage }

func (harmony) markup() []string {
	return append([]string{harmonyConstrain, harmonyMessage}, harmonyEnders...)
}

func (harmony) endOfThinking() string { return harmonyNext }

func (harmony) leavesThinkingOpen(string) bool { return false }

func (harmony) start(promptEnd string) state {
	switch {
	case strings.HasSuffix(promptEnd, harmonyHeader("analysis")):
		return thinking
	case strings.HasSuffix(promptEnd, harmonyMessage):
		return answering
	}
	return starting
}

func (h harmony) grammar(g *grammarBuilder) (*grammar.Expr, error) {
	content, err := g.content()
	if err != nil {
		return nil, err
	}
	call, err := h.call(g)
	if err != nil {
		return nil, err
	}
	text := g.TextWithout(harmonyEnders...)
	next := g.markup(harmonyNext)
	if g.allowsFreeText() {
		content = g.wholeAnswer(text)
		call = g.Sequence(g.Optional(g.Sequence(g.markup(harmonyHeader("commentary")), text, next)), call)
	}
	answer := g.Group(g.Choice(g.Sequence(g.markup(harmonyHeader("final")), content), call))
	switch {
	case g.rules.Start.State == thinking:
		return g.Sequence(text, next, answer), nil
	case g.rules.Start.State == starting:
		return g.Sequence(g.Optional(g.Sequence(g.markup(harmonyHeader("analysis")), text, next)), answer), nil
	case g.rules.MustCall:
		return g.Sequence(next, call), nil
	}
	return content, nil
}

// call matches a call's message. The recipient may stand before or after the channel.
func (harmony) call(g *grammarBuilder) (*grammar.Expr, error) {
	spaced := harmonyArguments
	spaced.AfterName, spaced.Separator = `": `, ", "
	channel := g.markup(harmonyChannel + "commentary")
	blank := g.Optional(g.Literal(" "))
	contentType := g.Choice(g.Literal(" json"), g.Sequence(blank, g.markup(harmonyConstrain), blank, g.Literal("json")))
	var calls []*grammar.Expr
	for _, t := range g.tools(wordEnders) {
		compact, err := g.arguments(t, &harmonyArguments)
		if err != nil {
			return nil, err
		}
		wide, err := g.arguments(t, &spaced)
		if err != nil {
			return nil, err
		}
		recipient := g.Literal(" to=functions." + t.Name)
		calls = append(calls, g.Sequence(
			g.Choice(g.Sequence(channel, recipient), g.Sequence(recipient, channel)),
			g.Optional(contentType), g.markup(harmonyMessage), g.Choice(compact, wide)))
	}
	return g.Group(g.Choice(calls...)), nil
}

func (harmony) newReader(r *Rules, _ bool, out *output) reader {
	return &harmonyReader{out: out, tools: r.toolbox(), state: r.Start.State}
}

// harmonyReader reads a reply in harmony. Its state is starting within a header.
type harmonyReader struct {
	out   *output
	tools *toolbox
	state state

	header    []byte
	headerAt  int // its offset
	call      *call
	arguments *literalReader // nil after their end
}

func (r *harmonyReader) read(in *input) {
	for progress := true; progress; {
		if r.state == starting {
			progress = r.readHeader(in)
		} else {
			progress = r.readMessage(in)
		}
	}
}

func (r *harmonyReader) readHeader(in *input) bool {
	if len(r.header) == 0 {
		r.headerAt = in.offset
	}
	text, found := in.until(harmonyMessage)
	r.header = append(r.header, text.text...)
	if found == "" {
		return false
	}
	in.take(len(found))
	header := string(r.header)
	r.header, r.call = nil, nil
	r.state = answering
	if recipient := harmonyRecipient.FindStringSubmatch(header); recipient != nil && len(r.tools.list) > 0 {
		name, isFunction := strings.CutPrefix(recipient[1], "functions.")
		c := &call{sink: r.out, tools: r.tools, unmarked: !isFunction}
		if allowed := c.setName(name); allowed {
			r.call, r.arguments = c, newLiteralArguments(&jsonArguments, c.write)
			return true
		}
	}
	if harmonyAnalysis.MatchString(header) {
		r.state = thinking
	}
	return true
}

func (r *harmonyReader) readMessage(in *input) bool {
	if r.call != nil && r.arguments != nil {
		result := r.arguments.read(in)
		if result == waiting {
			return false
		}
		r.arguments, r.call.whole = nil, result == matched
	}
	if r.call == nil && r.state == answering && r.out.verbatim {
		r.out.text(in.takeAll())
		return false
	}
	text, found := in.until(harmonyEnders...)
	r.write(text)
	if found == "" {
		return false
	}
	if r.call != nil && !r.call.announced {
		r.call.write("{}")
	}
	r.state = starting
	return true
}

func (r *harmonyReader) write(s span) {
	switch {
	case r.state == thinking:
		r.out.think(s)
	case r.call == nil:
		r.out.text(s)
	case !r.call.whole && s.text != "":
		r.call.write(s.text) // The arguments are malformed.
	}
}

func (r *harmonyReader) finish(in *input) {
	r.read(in)
	rest := in.takeAll()
	header := string(r.header) + rest.text
	isText := r.headerAt == 0 && !strings.Contains(header, "<|") && !strings.HasPrefix(header, " to")
	switch {
	case r.state == starting && isText:
		r.out.text(span{text: header}) // The model has written no header.
	case r.state == starting:
	case r.call == nil:
		r.write(rest)
	case !r.call.announced && in.ended:
		r.call.write("{}")
	}
}

func (r *harmonyReader) thinking() bool { return r.state == thinking }

func (r *harmonyReader) heldFrom(in *input) int {
	if r.state == starting {
		return r.headerAt
	}
	return in.offset
}
