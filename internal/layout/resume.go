package layout

import (
	"sort"

	"github.com/quire/quire/messages"
)

// Reusable returns how many tokens of a prompt may come from the cache. The last
// must yield logits, and those that eviction scores must be computed to be scored.
func (p *Plan) Reusable(n int) int { return max(n-p.computedTail(), 0) }

func (p *Plan) computedTail() int { return max(p.Eviction.Scoring.Queries, 1) }

// ComputesEnds reports whether Reusable holds even for a sequence that resumes: eviction
// needs the scores of a prompt's end, and a budget starts with the step that reaches it.
func (p *Plan) ComputesEnds() bool { return p.Eviction.Budgeted() || p.Eviction.Scoring.Queries != 0 }

// HitEnd returns the longest length up to n at which a prompt's granularity lets a hit end. ended
// reports whether an earlier prompt or sequence ended after the prompt's first tokens. An earlier
// prompt that matches in full also allows the length that its own repetition can reuse.
func (p *Plan) HitEnd(prompt *messages.Prompt, n int, ended func(tokens int) bool) int {
	for floor := prompt.Granularity.Floor(n); n > floor; n-- {
		repeated := n + p.computedTail()
		if ended(n) || repeated <= len(prompt.Tokens) && ended(repeated) {
			break
		}
	}
	return n
}

// Needed returns the range of logical blocks that a KV group must hold for an unedited
// sequence of n tokens to go on.
func (p *Plan) Needed(group, n int) (first, end int) {
	return p.Groups[group].FirstVisible(n) / p.BlockSize, p.Blocks(n)
}

// SpanAround returns the span that a length would cut, if there is one.
func SpanAround(spans []messages.Range, length int) (span messages.Range, cuts bool) {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].To > length })
	if i == len(spans) {
		return span, false
	}
	return spans[i], spans[i].From < length
}

// LastResumable returns the longest length up to n at which a prompt can resume, if its blocks are there:
// every kind allows it, and it cuts no span.
func (p *Plan) LastResumable(prompt *messages.Prompt, n int) int {
	for previous := -1; n != previous; {
		previous = n
		if span, cuts := SpanAround(prompt.Spans, n); cuts {
			n = span.From
		}
		for _, group := range p.Groups {
			n = min(max(group.LastResumable(n), 0), n)
		}
	}
	return n
}

// Cached says what a cache has of a prompt.
type Cached struct {
	// Slots returns how many leading slots of a group's logical block it has.
	Slots func(group, logical int) int
	// LastCheckpoint returns the longest length up to n for which it has state.
	LastCheckpoint func(n int) int
}

// Resumable shortens a prefix until every group can resume from it. It also returns the group that
// first lacked a block, or -1.
func (p *Plan) Resumable(prompt *messages.Prompt, n int, cached Cached) (length, lacking int) {
	lacking = -1
	shorten := func(to, group int) {
		if to < n && lacking < 0 {
			lacking = group
		}
		n = min(n, to)
	}
	for length = -1; length != n; { // until all agree
		length = n
		n = p.LastResumable(prompt, n)
		if len(p.States) > 0 {
			shorten(cached.LastCheckpoint(n), len(p.Groups))
		}
		for g := range p.Groups {
			for logical, end := p.Needed(g, n); logical < end; logical++ {
				if slots := cached.Slots(g, logical); slots < p.BlockSize {
					shorten(logical*p.BlockSize+slots, g)
					break
				}
			}
		}
	}
	return length, lacking
}
