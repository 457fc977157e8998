package demo

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

func (s *session) count(a arguments) (any, error) { return a.sequence.Count(s.ctx, a.from, a.to) }

func (s *session) span(a arguments) (any, error) {
	d, err := a.sequence.Describe(s.ctx)
	if d.Length == 0 {
		return "empty", err
	}
	return fmt.Sprintf("%d %d", d.Lowest, d.Highest), err
}

func (s *session) holes(a arguments) (any, error) {
	d, err := a.sequence.Describe(s.ctx)
	return spellRanges(d.Holes), err
}

func (s *session) lost(a arguments) (any, error) {
	d, err := a.sequence.Describe(s.ctx)
	var groups []string
	for _, g := range d.Groups {
		groups = append(groups, spellRanges(g.Evicted))
	}
	return strings.Join(groups, " | "), err
}

func spellRanges(ranges []messages.Range) string {
	var spelled []string
	for _, r := range ranges {
		spelled = append(spelled, spellRun(r.From, r.To-r.From))
	}
	return cmp.Or(strings.Join(spelled, " "), "none")
}

// tokens prints a sequence as position:id, with a range where positions and ids are both consecutive.
func (s *session) tokens(a arguments) (any, error) {
	tokens, err := a.sequence.Tokens(s.ctx, a.from, a.to)
	var runs []string
	for len(tokens) > 0 {
		first := tokens[0]
		n := 1
		for n < len(tokens) && tokens[n] == (messages.Token{Position: first.Position + n, ID: first.ID + int32(n)}) {
			n++
		}
		runs = append(runs, spellRun(first.Position, n)+":"+spellRun(int(first.ID), n))
		tokens = tokens[n:]
	}
	return cmp.Or(strings.Join(runs, " "), "none"), err
}

func (s *session) held(a arguments) (any, error) {
	d, err := a.sequence.Describe(s.ctx)
	var groups []string
	for _, g := range d.Groups {
		text := fmt.Sprintf("blocks=%d tokens=%d", g.Blocks, g.Tokens)
		if g.Tokens > 0 {
			text += fmt.Sprintf(" from=%d", g.Lowest)
		}
		groups = append(groups, text)
	}
	return strings.Join(groups, " | "), err
}

func (s *session) pool(arguments) (any, error) {
	tokens, err := s.runtime.CountTokens(s.ctx)
	if err != nil {
		return nil, err
	}
	stats, err := s.runtime.Stats(s.ctx)
	if err != nil {
		return nil, err
	}
	var held, shared, cached int
	var evicted int64
	for _, g := range stats.Groups {
		held += g.Held
		shared += g.Shared
		cached += g.Evictable
		evicted += g.Evictions
	}
	free := stats.Free / int64(stats.Groups[0].BlockBytes) // All groups have blocks of one size here.
	return fmt.Sprintf("tokens=%d distinct=%d; blocks held=%d shared=%d cached=%d free=%d evicted=%d",
		tokens.Total, tokens.Distinct, held, shared, cached, free, evicted), nil
}

func (s *session) explain(a arguments) (any, error) {
	reuse, err := s.runtime.Explain(s.ctx, a.prompt)
	return fmt.Sprintf("%d (%s)", reuse.Tokens, reuse.Reason), err
}

func dumpAs(draw func(*actors.Dump) string) func(*session, arguments) (any, error) {
	return func(s *session, _ arguments) (any, error) {
		dump, err := s.runtime.Dump(s.ctx)
		if err != nil {
			return nil, err
		}
		return cmp.Or(draw(dump), "none"), nil
	}
}

func (s *session) dumpJSON(arguments) (any, error) {
	dump, err := s.runtime.Dump(s.ctx)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(dump)
	return string(text), err
}

// spellRun formats n consecutive numbers from first as an inclusive range, as dumps do.
func spellRun(first, n int) string {
	if n == 1 {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, first+n-1)
}
