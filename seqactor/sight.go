package seqactor

import (
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages/private"
)

// planSight says what a step of so many tokens sees, and which of them are scored.
func (s *sequence) planSight(step *private.Prepared, tokens int) {
	for g := range s.plan.Evicting() {
		if held, places := s.held(g), len(s.Tables[g].IDs); len(held) < places {
			see(step, g, held)
			if s.plan.Eviction.Rotate {
				step.Lag = (places - len(held)) * s.plan.BlockSize
			}
		}
	}
	if s.prompt.Exact {
		return
	}
	remaining, prefill := max(s.awaited-tokens, 0), s.plan.Prefill
	if step.Scored = tokens; s.plan.Eviction.Scoring.Queries != eviction.AllQueries {
		step.Scored = min(max(s.plan.Eviction.Scoring.Queries-remaining, 0), tokens)
	}
	switch {
	case s.awaited == 0: // Only a prompt is sparse.
	case prefill.Method == eviction.XAttention && (remaining == 0 || remaining >= prefill.Tail):
		step.Sparse = attention.Tiling{Block: prefill.Block}.Masks(tokens)
	case prefill.Method == eviction.TriShape && remaining >= prefill.Tail:
		s.omitMiddle(step)
	}
}

// omitMiddle leaves a step only the start and the recent blocks. Its scores would
// be of no use, as the omitted tokens had no chance.
func (s *sequence) omitMiddle(step *private.Prepared) {
	blockSize := s.plan.BlockSize
	for g, group := range s.plan.Groups {
		if !group.Lossy {
			continue
		}
		held := s.held(g)
		if from, to := s.plan.Prefill.Start/blockSize, (s.heldBefore(g, step.Length)-s.plan.Prefill.Recent)/blockSize; from < to {
			see(step, g, slices.Concat(held[:from], held[to:]))
			step.Sparse, step.Scored = true, 0
		}
	}
}

func see(step *private.Prepared, group int, places []int) {
	if step.Seen == nil {
		step.Seen = make([][]int, len(step.Tables))
	}
	step.Seen[group] = append([]int{}, places...)
}
