package scheduler

import (
	"cmp"
	"slices"
)

const (
	// turnTokens is how many tokens a prompt gets in one turn. A step has several turns.
	turnTokens = 32
	// One turn in priorityPeriod ignores priorities, so that none can stop a job altogether.
	priorityPeriod = 8
)

// Demand is what a sequence could put into a step.
type Demand struct {
	Pending int // tokens that are known and not computed: 1 for a decode
	Drafts  int // speculative tokens that may follow them
	// Prompt says that the tokens are a prompt's, so that even one of them need not queue among the decodes.
	Prompt bool
	// Whole keeps the pending tokens together, even beyond the step's limit, unless
	// memory is too short for that.
	Whole bool
	// Span keeps them together even then, as they see each other both ways.
	Span bool
}

// Share is a sequence's part of a step.
type Share[J any] struct {
	Job            J
	Sequence       int // among the job's demands
	Tokens, Drafts int

	demand Demand
	entry  *entry[J]
	class  int // the size class of its pending tokens; 0 for a decode
	rank   int // in the round-robin order of its job's sequences
}

// Plan divides a step. If not all fits, sequences take turns. Tokens are set aside for decodes, so a
// long prompt holds up a stream for one chunk at most. Drafts, which may be wasted, get what is left.
// A job's shares stand together. The result is valid until the next call.
func (s *Scheduler[J]) Plan() []Share[J] {
	s.steps++
	s.listDemands()
	left := s.divide(cmp.Or(s.pressure.tokens, s.limits.Tokens))
	s.shares = slices.DeleteFunc(s.shares, func(share Share[J]) bool { return share.Tokens == 0 })
	if !s.pressure.noDrafts {
		s.divideDrafts(min(left, s.limits.Drafts))
	}

	for _, e := range s.admitted {
		e.idle = true
	}
	for _, share := range s.shares {
		if share.entry.idle && share.class == 0 {
			s.countDecode(share.entry)
		}
		share.entry.idle = false
	}
	return s.shares
}

func (s *Scheduler[J]) listDemands() {
	clear(s.shares)
	s.shares = s.shares[:0]
	for _, e := range s.admitted {
		if e.paused {
			continue
		}
		s.demands = e.job.Demands(s.demands[:0])
		n := len(s.demands)
		for i, demand := range s.demands {
			share := Share[J]{Job: e.job, Sequence: i, demand: demand, entry: e, class: sizeClass(demand.Pending)}
			share.rank = (i + n - e.turns%n) % n
			if demand.Prompt {
				share.class = max(share.class, 1)
			}
			if demand.Pending > 0 {
				s.shares = append(s.shares, share)
			}
		}
	}
}

// room is what is left of a step.
type room struct {
	sequences, tokens int
	reserved          int  // tokens set aside for decodes
	prompted          bool // a prompt has tokens in it
}

// divide gives out a step's tokens, turn by turn, and returns how many are left.
func (s *Scheduler[J]) divide(tokens int) int {
	r := room{sequences: min(s.limits.Sequences, tokens), tokens: tokens}
	decodes := 0
	for i := range s.shares {
		if s.shares[i].class == 0 {
			decodes++
		}
	}
	crowded := len(s.shares) > r.sequences || decodes < len(s.shares) && decodes > tokens/2
	var contenders []*Share[J]
	for i := range s.shares {
		if share := &s.shares[i]; share.class > 0 || crowded {
			contenders = append(contenders, share)
		} else {
			share.Tokens = 1
			r.tokens--
		}
	}
	if crowded {
		r.reserved = min(decodes, r.sequences, tokens/2)
	}

	for len(contenders) > 0 {
		share := slices.MinFunc(contenders, compareTurns)
		if granted := s.grant(share, &r); granted {
			s.countTurn(share)
		}
		contenders = slices.DeleteFunc(contenders, func(other *Share[J]) bool { return !r.couldTake(other.need()) })
	}
	return r.tokens
}

// need is what a share still wants of a step.
type need struct {
	tokens int
	decode bool
	inStep bool // it has tokens in the step already, so it counts against the limit on sequences
}

func (share *Share[J]) need() need {
	return need{tokens: share.demand.Pending - share.Tokens, decode: share.class == 0, inStep: share.Tokens > 0}
}

// couldTake reports whether there is room for a share's next turn.
func (r *room) couldTake(n need) bool {
	switch {
	case n.tokens == 0, !n.inStep && r.sequences == 0:
		return false
	case n.decode:
		return r.tokens > 0
	}
	return r.forPrompts() > 0
}

func (r *room) forPrompts() int { return r.tokens - min(r.reserved, r.sequences) }

// grant gives a share one turn's tokens, and reports whether it could.
func (s *Scheduler[J]) grant(share *Share[J], r *room) bool {
	tokens := share.need().tokens
	switch {
	case share.class == 0:
		r.reserved = max(r.reserved-1, 0)
	case !share.demand.Span && (!share.demand.Whole || s.pressure.tokens > 0):
		tokens = min(tokens, turnTokens, r.forPrompts())
	case tokens > r.forPrompts() && r.prompted:
		r.tokens -= r.forPrompts() // It is first in the next step, and no later prompt passes it.
		return false
	default:
		r.tokens += max(tokens-r.forPrompts(), 0)
	}
	if share.Tokens == 0 {
		r.sequences--
	}
	share.Tokens += tokens
	r.tokens -= tokens
	r.prompted = r.prompted || share.class > 0
	return true
}

// compareTurns puts first, at each level, whoever was served longest ago. Prompts of one user and class go in
// order of arrival instead, as none is of use before its end.
func compareTurns[J any](a, b *Share[J]) int {
	x, y := a.entry, b.entry
	classes := &x.tenant.classes
	switch {
	case x.tenant != y.tenant:
		return cmp.Compare(x.tenant.turn, y.tenant.turn)
	case a.class != b.class:
		return cmp.Or(cmp.Compare(classes[a.class].turn, classes[b.class].turn), cmp.Compare(a.class, b.class))
	case x.Priority != y.Priority && (classes[a.class].turns+1)%priorityPeriod != 0:
		return cmp.Compare(x.Priority, y.Priority)
	case x.user != y.user:
		return cmp.Compare(x.user.turn, y.user.turn)
	case x == y:
		return cmp.Compare(a.rank, b.rank)
	case a.class == 0:
		return cmp.Compare(x.turn, y.turn)
	}
	return cmp.Compare(x.arrival, y.arrival)
}

func (s *Scheduler[J]) countTurn(share *Share[J]) {
	e := share.entry
	now := s.tick()
	class := &e.tenant.classes[share.class]
	e.tenant.turn, class.turn, e.user.turn = now, now, now
	class.turns++
	if share.class == 0 {
		e.turn = now
		e.turns++
	}
}

// divideDrafts gives out tokens to the decodes' drafts, one to each in turn.
func (s *Scheduler[J]) divideDrafts(tokens int) {
	for before := -1; tokens != before; {
		before = tokens
		for i := range s.shares {
			if share := &s.shares[i]; tokens > 0 && share.class == 0 && share.Drafts < share.demand.Drafts {
				share.Drafts++
				tokens--
			}
		}
	}
}
