package private

import "github.com/quire/quire/attention"

// Reclaiming takes two messages to a sequence: one asks what could be done, and one says what was.
// Between them the sequence is locked. Its owner's requests wait, as the owner could not know why
// they were refused.

// Compaction.
type (
	// PlanCompaction locks a sequence. The answer is CompactionPlan.
	PlanCompaction struct{}

	// CompactionPlan moves tokens into holes, alike in all groups.
	CompactionPlan struct {
		Moves  []Move  // to make in order; none if there is nothing to gain
		Tables []Table // a copy
		Needs  []Need
	}

	// EndCompaction unlocks the sequence and hands over the grants. The answer is Done.
	EndCompaction struct {
		Grants []Grant
		Moved  bool
	}
)

// Move takes tokens from the sequence's blocks to the granted ones, which may be the same.
// It stays within one block on either side.
type Move struct{ From, To, Count int }

// Eviction.
type (
	// ListCandidates locks a sequence. The answer is Candidates.
	ListCandidates struct{}

	// Candidates is what an eviction policy chooses from. It is a copy.
	Candidates struct {
		Label  string
		Length int // in slots, holes included
		Runs   []attention.Run
		Groups []HeldBlocks // by KV group; empty for one that does not evict
		Shared []bool       // by logical block; nil if the sequence may give up shared blocks too
	}

	// Evict unlocks the sequence. The answer is Done.
	Evict struct {
		// Victims has the logical blocks to give up, by KV group and in rising order. It is nil
		// if the policy has not decided.
		Victims [][]int
	}
)

// HeldBlocks is the blocks that a group still holds of a sequence.
type HeldBlocks struct {
	Logical []int
	Memory  [][]byte
	// These are by slot: the attention that its token has had, and from how many queries.
	Scores  []float64
	Queries []int
}
