package messages

import "github.com/asynkron/protoactor-go/actor"

// To the runtime.
type (
	// GetRoom asks for the most tokens that one step could append to a sequence now, or with nil
	// to an empty one. The answer is Done.
	GetRoom struct{ Sequence *actor.PID }

	// CheckFit asks whether Begin would find memory for a batch now. It takes nothing. The answer is Fit.
	CheckFit struct{ Batch []Input }

	// SetBudget changes the budget for all blocks. The answer is Done.
	SetBudget struct{ Bytes int64 }
)

// Fit says whether a batch fits into the free and evictable memory, without compaction or a lossy policy.
type Fit struct {
	Request   any
	Fits      bool
	Need      int64  // bytes, in all groups
	Available int64  // bytes
	Group     string // set if it is this group's cap on state blocks that is short; the bytes are then its own
}
