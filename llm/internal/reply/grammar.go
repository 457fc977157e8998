package reply

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/schema"
)

const (
	noArguments  = `{"type": "object", "properties": {}}`
	anyArguments = `{"type": "object"}`
)

// grammarBuilder builds the parts of a reply's grammar that all layouts have.
type grammarBuilder struct {
	*grammar.Builder
	rules   *Rules
	special []string

	compiled map[argumentsKey]*grammar.Expr // Tools often have the same parameters.
}

type argumentsKey struct {
	parameters string
	syntax     *argumentSyntax
	lenient    bool
}

func (g *grammarBuilder) markup(text string) *grammar.Expr {
	return schema.Markup(g.Builder, text, g.special)
}

func (g *grammarBuilder) allowsFreeText() bool { return g.rules.Content == nil && !g.rules.MustCall }

// content matches the constrained content, if the rules allow one.
func (g *grammarBuilder) content() (*grammar.Expr, error) {
	if g.rules.Content == nil {
		return grammar.Nothing, nil
	}
	content, err := g.rules.Content(g.Builder)
	if err != nil || g.rules.MustCall {
		return grammar.Nothing, err
	}
	return g.Group(content), nil
}

func (g *grammarBuilder) anySpace() *grammar.Expr {
	var characters []*grammar.Expr
	for _, c := range space {
		characters = append(characters, g.Literal(string(c)))
	}
	return g.Repeat(g.Choice(characters...), 0, grammar.Unbounded)
}

// freeText matches any text in which no call begins.
func (g *grammarBuilder) freeText(s *syntax) *grammar.Expr {
	if s.leading {
		return g.Subtract(g.AnyText(nil), g.Sequence(g.anySpace(), g.Literal(s.before), g.AnyText(nil)))
	}
	text := g.TextWithout(s.openers()...)
	if !s.isBare() {
		return text
	}
	var names []*grammar.Expr
	for _, definition := range g.rules.Tools {
		names = append(names, g.Literal(quote(ToolName(definition))))
	}
	blank := g.anySpace()
	named := g.Sequence(g.Literal(`"name"`), blank, g.Literal(":"), blank, g.Choice(names...))
	callStart := g.Sequence(blank, g.Literal("{"), blank, g.Choice(named, g.Literal(`"type`)))
	return g.Subtract(text, g.Sequence(callStart, g.AnyText(nil)))
}

// wholeAnswer narrows text to what may be all of an answer. A model that could call must say something, since
// a call within its thinking does not count under a grammar.
func (g *grammarBuilder) wholeAnswer(text *grammar.Expr) *grammar.Expr {
	if len(g.rules.Callable) == 0 || g.rules.Start.Continued {
		return text
	}
	return g.Subtract(text, g.anySpace())
}

// tools returns the callable tools whose names can be written, which is without some characters.
func (g *grammarBuilder) tools(notInNames string) (tools []*tool) {
	for _, t := range g.rules.toolbox().list {
		if t.Name != "" && !strings.ContainsAny(t.Name, notInNames) {
			tools = append(tools, t)
		}
	}
	return tools
}

// calls matches one or more calls, with the markup round them.
func (g *grammarBuilder) calls(s *syntax) (*grammar.Expr, error) {
	_, afterName, _ := strings.Cut(s.head, nameHole)
	notInNames := nameEnders(afterName)
	if s.isObject {
		notInNames = ""
	}
	var choices []*grammar.Expr
	for _, t := range g.tools(notInNames) {
		arguments, err := g.arguments(t, &s.arguments)
		if err != nil {
			return nil, err
		}
		choices = append(choices, g.Sequence(g.filled(s, s.head, t), arguments, g.filled(s, s.tail, t)))
	}
	if len(choices) == 0 && g.rules.MustCall {
		return nil, errors.New("no tool has a name that the model's format of calls can hold")
	}
	call := g.Group(g.Sequence(g.markup(s.before), g.Choice(choices...), g.markup(s.after)))
	more := grammar.Empty
	if !g.rules.OneCall && !s.single {
		more = g.Repeat(g.Sequence(g.markup(s.separator), call), 0, grammar.Unbounded)
	}
	return g.Sequence(g.Optional(g.markup(s.optionalOpen)), g.markup(s.open), call, more, g.markup(s.close)), nil
}

// filled matches the head or the tail of a tool's call.
func (g *grammarBuilder) filled(s *syntax, text string, t *tool) *grammar.Expr {
	var parts []*grammar.Expr
	for _, piece := range pieces(text) {
		switch piece {
		case nameHole:
			parts = append(parts, g.Literal(escape(t.Name)))
		case idHole:
			id, _ := g.Regex(s.id, nil) // The patterns are this package's own.
			parts = append(parts, id)
		default:
			parts = append(parts, g.markup(piece))
		}
	}
	return g.Sequence(parts...)
}

// arguments matches a tool's arguments with their brackets. A tool that is not strict is held to as much of
// its schema as can be enforced.
func (g *grammarBuilder) arguments(t *tool, a *argumentSyntax) (*grammar.Expr, error) {
	parameters := []byte(t.Parameters)
	switch {
	case len(parameters) == 0:
		parameters = []byte(noArguments)
	case g.rules.relaxed && !t.Strict:
		parameters = []byte(anyArguments)
	case a.sorted:
		parameters = withSortedKeys(parameters)
	}
	e, err := g.compile(parameters, a, !t.Strict)
	if err != nil && !t.Strict {
		e, err = g.compile([]byte(anyArguments), a, true)
	}
	if err != nil {
		return nil, fmt.Errorf("tool %.64q: %w", t.Name, err)
	}
	return e, nil
}

func (g *grammarBuilder) compile(parameters []byte, a *argumentSyntax, lenient bool) (*grammar.Expr, error) {
	key := argumentsKey{string(parameters), a, lenient}
	if e := g.compiled[key]; e != nil {
		return e, nil
	}
	arguments := a.Arguments
	arguments.Markers, arguments.Lenient = g.special, lenient
	e, err := schema.CompileArguments(g.Builder, parameters, &arguments)
	switch {
	case err != nil:
		return nil, err
	case e == grammar.Nothing:
		return nil, errors.New("no arguments can match its parameters")
	}
	g.compiled[key] = g.Group(g.Sequence(g.markup(a.open), e, g.markup(a.close)))
	return g.compiled[key], nil
}

// withSortedKeys returns valid JSON with the members of its objects in the order of their names.
func withSortedKeys(text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	_ = decoder.Decode(&value)
	sorted, _ := json.Marshal(value) // It came from JSON.
	return sorted
}
