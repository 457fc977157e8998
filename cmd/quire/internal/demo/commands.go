package demo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/actors"
)

// command is one form of a command. In its usage, words in capitals are placeholders, which
// session.bind reads; the others are literal.
type command struct {
	usage string
	run   func(*session, arguments) (result any, err error)
}

// commands lists every form. A line runs the first one that it fits.
var commands = []command{
	{"cache OPTION...", (*session).cache},

	{"append TARGET N", (*session).append},
	{"append TARGET N at P", (*session).append},
	{"open NEW ID...", (*session).open},
	{"fork NAME NEW", (*session).fork},
	{"close NAME", (*session).close},
	{"keep NAME", (*session).keep},
	{"save NAME SLOT", (*session).save},
	{"restore SLOT NEW", (*session).restore},

	{"draft NAME N keep K", (*session).draft},
	{"checkpoint NAME", (*session).checkpoint},
	{"pin NAME SLOT", (*session).pin},
	{"unpin SLOT", (*session).unpin},
	{"suspend NAME SLOT", (*session).suspend},
	{"resume SLOT NEW", (*session).resume},
	{"room NAME", (*session).room},
	{"crash NAME", (*session).crash},
	{"crowd K N", (*session).crowd},

	{"copy NAME TARGET P0 P1", (*session).copy},
	{"remove * P0 P1", (*session).removeFromAll},
	{"remove NAME P0 P1", (*session).remove},
	{"truncate NAME N", (*session).truncate},
	{"shift NAME P0 P1 DELTA", (*session).shift},
	{"divide NAME P0 P1 D", (*session).divide},
	{"compact", (*session).compactAll},
	{"compact NAME", (*session).compact},
	{"clear", (*session).clear},
	{"forget", (*session).forget},

	{"count NAME P0 P1", (*session).count},
	{"span NAME", (*session).span},
	{"holes NAME", (*session).holes},
	{"tokens NAME P0 P1", (*session).tokens},
	{"held NAME", (*session).held},
	{"lost NAME", (*session).lost},
	{"pool", (*session).pool},
	{"explain ID...", (*session).explain},

	{"dump", dumpAs((*actors.Dump).String)},
	{"dump map", dumpAs((*actors.Dump).Map)},
	{"dump sequences", dumpAs((*actors.Dump).BySequence)},
	{"dump blocks", dumpAs((*actors.Dump).ByBlock)},
	{"dump json", (*session).dumpJSON},
}

func (s *session) execute(words []string) (any, error) {
	var names, usages []string
	for _, c := range commands {
		form := strings.Fields(c.usage)
		if fits(form, words) {
			args, err := s.bind(form, words)
			if err != nil {
				return nil, err
			}
			return c.run(s, args)
		}
		names = append(names, form[0])
		if strings.EqualFold(form[0], words[0]) {
			usages = append(usages, c.usage)
		}
	}
	if usages != nil {
		return nil, fmt.Errorf("usage: %s", strings.Join(usages, " | "))
	}
	return nil, fmt.Errorf("unknown command %.40q; there are %s", words[0], strings.Join(slices.Compact(names), ", "))
}

// fits reports whether words matches a form in length and in its literal words.
func fits(form, words []string) bool {
	if last := len(form) - 1; strings.HasSuffix(form[last], "...") {
		form, words = form[:last], words[:min(last, len(words))]
	}
	return slices.EqualFunc(form, words, func(wanted, word string) bool {
		isPlaceholder := wanted != strings.ToLower(wanted)
		return isPlaceholder || strings.EqualFold(wanted, word)
	})
}
