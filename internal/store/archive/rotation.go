package archive

import (
	"errors"
	"slices"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages/private"
)

// Rotation describes a sequence that has lost blocks to eviction with rotation. Either form may be read.
type Rotation struct {
	// Rotates says that its keys are stored for the tokens' own positions, as the runtime keeps them.
	Rotates bool `json:"rotates,omitempty"`
	// Rotated says that its keys are stored rotated down over the evicted blocks, but for those in Gaps.
	Rotated bool        `json:"rotated,omitempty"`
	Gaps    list[[]int] `json:"gaps,omitempty"` // logical blocks, by group
}

// RotatedBy returns a function that says by how many positions a block's keys are stored too low, or nil if
// none are. The content has passed its check.
func (r *Rotation) RotatedBy(c *private.Content, plan *layout.Plan) func(group, logical int) int {
	if !r.Rotated {
		return nil
	}
	closed, all := make([][]int, len(c.Tables)), 0
	for g := range plan.Evicting() {
		closed[g] = slices.DeleteFunc(c.Tables[g].Absent(), func(logical int) bool {
			if len(r.Gaps) == 0 {
				return false
			}
			_, open := slices.BinarySearch(r.Gaps[g], logical)
			return open
		})
		all = len(closed[g])
	}
	return func(group, logical int) int {
		if !plan.Evicts(group) { // A window has moved whole.
			return all * plan.BlockSize
		}
		before, _ := slices.BinarySearch(closed[group], logical)
		return before * plan.BlockSize
	}
}

func hasLost(c *private.Content, plan *layout.Plan) bool {
	for g := range plan.Evicting() {
		if slices.Contains(c.Tables[g].IDs, private.NoBlock) {
			return true
		}
	}
	return false
}

// checkRotation refuses content that the runtime's own eviction could not have left.
func (r *Rotation) checkRotation(c *private.Content, plan *layout.Plan) error {
	saved, rotates := r.Rotates || r.Rotated, plan.Eviction.Rotate
	switch {
	case saved != (rotates && hasLost(c, plan)):
		return errors.New("it was saved after eviction with another setting of rotation than the runtime's")
	case rotates && plainPrefix(c) != len(c.Tokens):
		return errors.New("it was edited, and the runtime's eviction rotates keys")
	case saved && c.Unedited > 0, !lossesAgree(c, plan), !r.gapsAgree(c, plan):
		return errors.New("its header is inconsistent: its evicted blocks do not agree")
	}
	return nil
}

// lossesAgree reports whether the groups have lost what a policy could have taken.
func lossesAgree(c *private.Content, plan *layout.Plan) bool {
	evicting := slices.Collect(plan.Evicting())
	for _, g := range evicting {
		lost, first := c.Tables[g].Absent(), c.Tables[evicting[0]].Absent()
		switch {
		case len(lost) > 0 && c.Unedited > lost[0]*plan.BlockSize,
			!plan.Eviction.Budgeted() && !slices.Equal(lost, first),
			plan.Eviction.Rotate && len(lost) != len(first):
			return false
		}
	}
	return true
}

// gapsAgree reports whether every group that evicts has alike many gaps among its lost blocks, and no other any.
func (r *Rotation) gapsAgree(c *private.Content, plan *layout.Plan) bool {
	if len(r.Gaps) == 0 {
		return true
	}
	if !r.Rotated || len(r.Gaps) != len(c.Tables) {
		return false
	}
	count := len(r.Gaps[slices.Collect(plan.Evicting())[0]])
	for g, gaps := range r.Gaps {
		if plan.Evicts(g) && (len(gaps) != count || !isAmong(gaps, c.Tables[g].Absent())) {
			return false
		}
		if !plan.Evicts(g) && len(gaps) > 0 {
			return false
		}
	}
	return count > 0
}

// isAmong reports whether some numbers rise, and are all among others that do.
func isAmong(numbers, others []int) bool {
	for _, number := range numbers {
		at, found := slices.BinarySearch(others, number)
		if !found {
			return false
		}
		others = others[at+1:]
	}
	return true
}
