package reply

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/schema"
)

// syntax is one family's way to write calls:
//
//	open  before head arguments tail after  separator  before head arguments tail after  close
//
// A grammar writes these texts exactly. A parser takes them with any white space, and does without
// most of them. The family's chat template decides the white space; see [syntax.learn].
type syntax struct {
	name                   string // for tests
	open, separator, close string
	before, after          string
	head, tail             string // with the holes $name and $id
	arguments              argumentSyntax

	// isObject says that head, arguments and tail make up a JSON object, whose members may come in any order.
	isObject bool
	// optionalOpen may come before the calls, but the template does not write it.
	optionalOpen string
	id           string // a regular expression for $id
	single       bool   // a reply has at most one call
	leading      bool   // calls only begin the answer, since their opener is an ordinary word
}

// argumentSyntax is a way to write a call's arguments.
type argumentSyntax struct {
	open, close string
	schema.Arguments
	sorted bool // by name, at every depth
}

const nameHole, idHole = "$name", "$id"

var holes = regexp.MustCompile(`\$name|\$id`)

// pieces cuts a head or a tail into holes and the markup between them.
func pieces(text string) (all []string) {
	done := 0
	for _, hole := range holes.FindAllStringIndex(text, -1) {
		all = append(all, text[done:hole[0]], text[hole[0]:hole[1]])
		done = hole[1]
	}
	return append(all, text[done:])
}

// hasElements reports whether each argument is an element, in which a string stands bare.
func (a *argumentSyntax) hasElements() bool { return a.BareStringsEndAt != "" }

func (a *argumentSyntax) isJSON() bool { return a.BeforeName == `"` }

// firstTag returns the tag that begins markup, or all of it if it has no whole tag.
func firstTag(markup string) string {
	markup = strings.TrimLeft(markup, space)
	if end := strings.IndexAny(markup, ">]"); end >= 0 {
		return markup[:end+1]
	}
	return markup
}

// openers returns the markers at which calls begin, the usual one first. The others serve if the model
// leaves that out.
func (s *syntax) openers() []string {
	all := []string{firstTag(s.open), firstTag(s.before), s.optionalOpen}
	if tag := firstTag(pieces(s.head)[0]); strings.HasPrefix(tag, "<") {
		all = append(all, tag)
	}
	return slices.DeleteFunc(all, isBlank)
}

// isBare reports whether no marker opens calls. They then begin the answer, and name a tool on offer.
func (s *syntax) isBare() bool { return s.isObject && isBlank(s.open+s.before) }

// closers returns the markup that may follow a call's arguments, in order.
func (s *syntax) closers() []string {
	all := []string{s.tail, s.after, s.close}
	if s.isObject {
		all = all[1:]
	}
	return slices.DeleteFunc(all, isBlank)
}

// markup returns every text of the syntax.
func (s *syntax) markup() []string {
	a := &s.arguments
	return []string{
		s.open, s.optionalOpen, s.before, s.head, s.tail, s.after, s.separator, s.close,
		a.BeforeName, a.AfterName, a.AfterValue, a.Values.Quote,
	}
}

// write returns one call, given its arguments with their brackets.
func (s *syntax) write(name, arguments string) string {
	fill := strings.NewReplacer(nameHole, name, idHole, "0").Replace
	blank := strings.TrimSuffix(s.arguments.open, strings.TrimLeft(s.arguments.open, space))
	return s.before + fill(s.head) + blank + arguments + fill(s.tail) + s.after
}

// example returns a call with placeholders.
func (s *syntax) example() string {
	a := &s.arguments
	value := "value"
	if !a.hasElements() {
		quote := cmp.Or(a.Values.Quote, `"`)
		value = quote + value + quote
	}
	arguments := strings.TrimLeft(a.open, space) + a.BeforeFirst + a.BeforeName + "parameter" +
		cmp.Or(a.AfterStringName, a.AfterName) + value + a.AfterValue + a.close
	return s.open + s.write("tool_name", arguments) + s.close
}
