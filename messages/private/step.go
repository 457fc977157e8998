package private

// From a step to a sequence: one Prepare, Tidy or Survey, and if that succeeds one Settle.
type (
	// Prepare marks a sequence as busy. The answer is Prepared.
	Prepare struct {
		Tokens              int
		Positions           []int
		Drafts, Checkpoints []int
	}

	// Tidy starts a step that appends nothing and compacts. As it is not the
	// owner's doing, requests wait for its end instead of being refused. The
	// answer is Prepared.
	Tidy struct{}

	// Survey is like Tidy, for a step that may evict.
	Survey struct{}

	// Prepared is a read-only view of a sequence, and what a step must do for it.
	Prepared struct {
		Length int      // index of the first new token
		Runs   []Run    // with the new tokens
		Tables []Table  // by group; the step may append to them, which spares it a copy
		Needs  []Need   // by group, or nil if it needs nothing
		Moves  [][]Move // by group, or nil; to make, in order, before anything else

		// Seen has, by group, the places that the new tokens attend, if not all.
		Seen   [][]int
		Lag    int  // by how much rotation has lowered the new tokens' positions
		Scored int  // how many of the last of them the eviction policy scores
		Sparse bool // the prefill is sparse, and so not exact
		Survey *Surveyed

		State, Spare Table
		// Points are the counts of new tokens after which state is kept: first those
		// that must be, then the checkpoints for which there may be no room.
		Points []int
	}

	// Settle appends tokens, none for an abort, and hands over the grants. The answer is Done.
	Settle struct {
		Tokens []int32
		Grants []Grant
		Moved  bool        // the moves were made
		Scores [][]float32 // by group, for the slots seen
		Evict  [][]int     // after a Survey that was decided: by group, the places to give up
	}
)

// Surveyed is what eviction goes by.
type Surveyed struct {
	Label  string
	Shared []bool      // by place, under pressure
	Groups []Survivors // empty for one that does not evict
}

// Survivors is the places at which a group has a block, and the scores of their slots.
type Survivors struct {
	Places  []int
	Scores  []float64
	Queries []int
}

// TokenMoves returns the moves of any group: tokens change slots alike in all.
func (p *Prepared) TokenMoves() []Move {
	if p.Moves == nil {
		return nil
	}
	return p.Moves[0]
}

// StateBlocks returns the state for each point that has got one.
func (p *Prepared) StateBlocks(grants []Grant) (states []Table) {
	if len(p.Spare.IDs) > 0 {
		states = append(states, p.Spare)
	}
	if len(grants) <= len(p.Tables) {
		return states
	}
	for i := range grants[len(p.Tables)].IDs {
		var state Table
		for _, grant := range grants[len(p.Tables):] {
			state.Append(grant.IDs[i], grant.Memory[i])
		}
		states = append(states, state)
	}
	return states
}

// Move takes tokens from the blocks of the view to the granted ones, which may
// be the same, and rotates their keys. It stays within one block on either side.
type Move struct{ From, To, Count, Turn int }

// Need is what a sequence lacks in one group.
type Need struct {
	Blocks   int
	Optional int // more blocks, for checkpoints
	Rewrites []Rewrite
}

// Rewrite asks to write a block from a slot on. Others may see those slots.
type Rewrite struct {
	Place int
	Block BlockID
	Slot  int
}

// Grant answers a Need.
type Grant struct {
	Table
	// Copies has a block to take the place of each Rewrite's, or NoBlock if that
	// may be written in place.
	Copies Table
}

// Invite asks an attention actor to help with a step.
type Invite struct {
	// Join works in the given seat until the step has nothing more to do, or has
	// a pause while other invitations wait.
	Join func(seat int)
}
