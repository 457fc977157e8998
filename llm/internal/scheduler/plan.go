package scheduler

import (
	"cmp"
	"slices"
)

// Demand is what a sequence could put into a step.
type Demand struct {
	Pending int // tokens that are known and not computed: 1 for a decode
	Drafts  int // guesses at those that follow
	// Whole keeps the pending tokens together, even beyond the step's limit, unless
	// memory is too short for that.
	Whole bool
}

// Share is a sequence's part of a step.
type Share[J any] struct {
	Job            J
	Sequence       int // among the job's demands
	Tokens, Drafts int

	demand Demand
}

// Plan divides a step's tokens. Decodes come first, so a long prompt holds up a
// stream for one chunk at most; then prompts in order of arrival; then drafts,
// which may be wasted. The result is valid until the next call.
func (s *Scheduler[J]) Plan() []Share[J] {
	clear(s.shares)
	s.shares = s.shares[:0]
	for _, job := range s.running {
		s.demands = job.Demands(s.demands[:0])
		for i, demand := range s.demands {
			s.shares = append(s.shares, Share[J]{Job: job, Sequence: i, demand: demand})
		}
	}

	left := s.tokens()
	take := func(want int) int {
		got := min(want, left)
		left -= got
		return got
	}
	for i := range s.shares {
		if share := &s.shares[i]; share.demand.Pending == 1 {
			share.Tokens = take(1)
		}
	}
	first := true
	for i := range s.shares {
		switch share := &s.shares[i]; {
		case share.demand.Pending == 1:
			continue
		case !share.demand.Whole || s.pressure.tokens > 0 || share.demand.Pending <= left:
			share.Tokens = take(share.demand.Pending)
		case first:
			share.Tokens, left = share.demand.Pending, 0
		default:
			left = 0 // It is first in the next step, and no later prompt passes it.
		}
		first = false
	}
	for i := range s.shares {
		if share := &s.shares[i]; share.demand.Pending == 1 && !s.pressure.noDrafts {
			share.Drafts = take(share.demand.Drafts)
		}
	}
	s.shares = slices.DeleteFunc(s.shares, func(share Share[J]) bool { return share.Tokens == 0 })
	return s.shares
}

func (s *Scheduler[J]) tokens() int { return cmp.Or(s.pressure.tokens, s.limits.Tokens) }
