package private

import (
	"fmt"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// From a step to a sequence: one Prepare, and if that succeeds one EndStep.
type (
	// Prepare marks a sequence as busy. The answer is Prepared.
	Prepare struct {
		Tokens              int
		Positions           []int
		Drafts, Checkpoints []int
		IDs                 []int32 // of the tokens; nil only measures
		Parents             []int
		HasSource           bool
		InexactSource       bool // it was edited, or a lossy feature has acted on it
	}

	// Prepared is what a step needs to know of a sequence. It is the step's own copy.
	Prepared struct {
		Positions []int            // of the new tokens
		Axes      [][]int          // their positions by axis, if the sequence has grids
		Spans     []messages.Range // among them, by index in the sequence
		Start     int              // the index of the first
		Views     []View           // by KV group
		Needs     []Need           // by group, or nil if the sequence needs nothing from the pool
		// Tail lists the tokens in the last block, for a copy on write. Their indices are slots.
		Tail []attention.Run

		Scored int // how many of the last new tokens the eviction policy scores

		State Table // the committed state
		// StateAfter has the counts of new tokens after which state is kept: first those
		// that are required, then the checkpoints for which there may be no room.
		StateAfter []int
	}

	// EndStep appends tokens, or none for an abort, and hands over the grants. The answer is StepEnded.
	EndStep struct {
		Tokens []int32
		Grants []Grant
		Scores [][]float32 // by KV group, for the slots of its view
	}

	// StepEnded says what the sequence wants reclaimed.
	StepEnded struct {
		OverBudget bool // its eviction policy must choose blocks
		Fragmented bool // holes make a window hold more blocks than its size calls for
	}
)

// View is the committed blocks that a step's new tokens attend in one group, as attention takes them.
type View struct {
	attention.Sequence
	// Skipped counts leading slots that are left out, as a window has passed them. They are whole
	// segments, so the sums keep their order.
	Skipped int
	// Logical has the number of each block, the new ones included, if some between them are left out.
	Logical []int
}

// OverBudgetError refuses a Prepare until the sequence's eviction policy has chosen blocks.
type OverBudgetError struct{ Sequence *Holder }

func (e *OverBudgetError) Error() string {
	return fmt.Sprintf("sequence %d is over its eviction budget", e.Sequence.Number)
}

// Measure asks a sequence what a Prepare would need, and changes nothing. The answer is Measured.
type Measure struct{ Prepare }

// Measured is what a sequence needs for a step.
type Measured struct {
	Needs        []Need
	FreeSlots    int // that its last block would have left after the step
	NextPosition int // after the step
}

// Need is what a holder lacks in one group.
type Need struct {
	Blocks   int
	Optional int // more blocks, for checkpoints
	Rewrites []Rewrite
}

// Rewrite asks to write a block from a slot on. Others may see those slots.
type Rewrite struct {
	Logical int
	Block   BlockID
	Slot    int
}

// Grant answers a Need.
type Grant struct {
	Table
	// Copies has a block to replace each Rewrite's, or NoBlock if that may be written in place.
	Copies Table
}

// GrantedStates takes the grants of the state groups, and returns them as whole states.
func GrantedStates(grants []Grant) []Table {
	if len(grants) == 0 {
		return nil
	}
	states := make([]Table, len(grants[0].IDs))
	for _, grant := range grants {
		for i := range states {
			states[i].Append(grant.IDs[i], grant.Memory[i])
		}
	}
	return states
}
