package archive

import (
	"errors"
	"slices"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages/private"
)

func hasLost(c *private.Content, plan *kind.Plan) bool {
	for g := range plan.Evicting() {
		if slices.Contains(c.Tables[g].IDs, private.NoBlock) {
			return true
		}
	}
	return false
}

// checkEviction refuses content that the runtime's own eviction could not have left.
func (s *Sequence) checkEviction(c *private.Content, plan *kind.Plan) error {
	rotates := plan.Eviction.Rotate
	switch {
	case s.Rotated != (rotates && hasLost(c, plan)):
		return errors.New("it was saved after eviction with another setting of rotation than the runtime's")
	case rotates && len(c.Runs) > 0 && c.Runs[0] != private.Run{Count: len(c.Tokens)}:
		return errors.New("it was edited, and the runtime's eviction rotates keys")
	case !lossesAgree(c, plan, s.Rotated):
		return errors.New("its header is inconsistent: its evicted blocks do not agree")
	}
	return nil
}

func lossesAgree(c *private.Content, plan *kind.Plan, rotated bool) bool {
	if c.Gaps != nil && (!rotated || len(c.Gaps) != len(c.Tables)) || rotated && c.Pristine > 0 {
		return false
	}
	first := -1
	for g := range plan.Evicting() {
		if first < 0 {
			first = g
		}
		lost, alike := c.Tables[g].Absent(), c.Tables[first].Absent()
		switch {
		case len(lost) > 0 && c.Pristine > lost[0]*plan.BlockSize,
			!plan.Eviction.Budgeted() && !slices.Equal(lost, alike),
			rotated && len(lost) != len(alike),
			c.Gaps != nil && (len(c.Gaps[g]) == 0 || len(c.Gaps[g]) != len(c.Gaps[first]) || !isAmong(c.Gaps[g], lost)):
			return false
		}
	}
	for g, gaps := range c.Gaps {
		if len(gaps) > 0 && !plan.Evicts(g) {
			return false
		}
	}
	return true
}

// isAmong reports whether some places rise, and are all among others that do.
func isAmong(places, others []int) bool {
	for _, place := range places {
		at, found := slices.BinarySearch(others, place)
		if !found {
			return false
		}
		others = others[at+1:]
	}
	return true
}
