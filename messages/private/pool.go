package private

import (
	"slices"

	"github.com/quire/quire/messages"
)

// To the pool.
type (
	// Match opens an account, holding the longest cached prefix. The answer is Matched.
	Match struct {
		Holder *Holder
		Prompt messages.Prompt
		Errand bool // not for a sequence: keep it out of the statistics
		Again  bool // likewise, for a sequence that was suspended
	}

	// Matched is a cached prefix.
	Matched struct {
		Length int
		Known  int // tokens that the index has, resumable or not: where the prompt branches off
		Tables []Table
		State  Table
	}

	// Share credits blocks that someone holds to an account, as the tables of so many tokens.
	Share struct {
		To     *Holder
		Like   *Holder // if set, the account is new and takes after this one
		Errand bool
		Length int
		Tables [][]BlockID
	}

	// Reserve asks for all that a step needs. The answer is Reserved.
	Reserve struct {
		Holders []*Holder
		Needs   [][]Need // by holder and group
	}

	// Reserved has the blocks that were credited to the holders.
	Reserved struct {
		Grants [][]Grant // by holder and group
	}

	// Publish enters blocks into the prefix index, the last of which may be partial.
	Publish struct {
		Holder *Holder
		First  int // the first block's place in the tables
		Tokens []int32
		Tables [][]BlockID // by group, from First on
		Ends   []int       // lengths at which a prompt or the sequence ended
	}

	// Mark enters state into the prefix index, after the published blocks before a
	// place and some tokens more.
	Mark struct {
		Holder *Holder
		Place  int
		Tokens []int32
		State  []BlockID
	}

	// Narrow says that a holder now sees only the first slots of some blocks.
	Narrow struct {
		Holder *Holder
		Blocks []BlockID
		Slots  int
	}

	// Return gives some blocks back.
	Return struct {
		Holder *Holder
		Blocks []BlockID
		Worth  Worth
		Lost   bool // to an eviction policy
	}

	// CountSparse counts tokens that were prefilled sparsely.
	CountSparse struct{ Tokens int }

	// Release closes an account and gives all its blocks back.
	Release struct{ Holder *Holder }

	// FindShared asks which places of a sequence's tables have a block with
	// another holder. The answer is FoundShared.
	FindShared struct {
		Holder *Holder
		Places int
		Tables [][]BlockID
	}

	// FoundShared has an entry for each place.
	FoundShared struct{ Places []bool }

	// ListBlocks asks for every block in use. The answer is Blocks.
	ListBlocks struct{ Filter SaltFilter }

	// Blocks is by id; a free one's Group is -1.
	Blocks struct {
		Stats  messages.Stats
		Blocks []Block
	}

	// MapBlocks is ListBlocks without the tokens. The answer is MappedBlocks.
	MapBlocks struct{ Filter SaltFilter }

	// MappedBlocks is by id.
	MappedBlocks struct {
		Stats  messages.Stats
		Blocks []BlockUse
	}

	// Borrow asks for the oldest published blocks that were not lent yet, so
	// that they can be saved. The answer is Lent. They stay in the eviction order,
	// but are not reused until the next Borrow.
	Borrow struct {
		Nothing bool
		// Orphan says that the last loan could not be saved for want of its parent,
		// which is then lent first, and the orphan once more.
		Orphan bool
		// Retry says that the last loan could not be written, and is to be lent again.
		Retry bool
	}

	// Lent is one place's blocks. Without tokens there is nothing to save.
	Lent struct {
		Place   int
		Root    [32]byte // the digest of the salt
		Parent  [32]byte // the digest of the salt and all tokens before
		Symbols []Symbol
		Ends    []int    // counts of the symbols after which a prompt or a sequence ended
		Memory  [][]byte // by group, nil where there is no block
	}
)

// SaltFilter selects what belongs to one salt. The zero value selects everything.
type SaltFilter struct {
	Only bool
	Salt string
}

// Selects reports whether the filter selects a salt.
func (f SaltFilter) Selects(salt string) bool { return !f.Only || salt == f.Salt }

// Matchable returns a copy of a prompt to match by, whose last token is never
// reused. To resume, that is one added for the purpose, unless the prompt's own
// end must be computed.
func Matchable(m *messages.Open, computeEnd bool) messages.Prompt {
	prompt := m.Prompt
	prompt.Tokens, prompt.Keys = slices.Clone(prompt.Tokens), slices.Clone(prompt.Keys)
	prompt.Granularity.Boundaries = slices.Clone(prompt.Granularity.Boundaries)
	if m.Resume && !computeEnd {
		prompt.Tokens = append(prompt.Tokens, 0)
	}
	return prompt
}

// Worth says how long a published block should stay once nobody holds it.
type Worth int

// The worths.
const (
	Lasting  Worth = iota // what a sequence had at its end
	Landmark              // part of a checkpoint where a prompt ended or branched
	Inner                 // part of one at a multiple of the interval
	Spent                 // behind a window, and of use to no checkpoint
)

// Block is the pool's view of a block.
type Block struct {
	Group     int
	Holders   int
	Position  int     // of its first slot, if it is published
	Published []int32 // the tokens that the prefix index knows it by
}

// BlockUse is a Block without its tokens. A free one's Group is -1.
type BlockUse struct{ Group, Holders int32 }

// IgnoreDeadLetterLogging keeps quiet about sequences that outlive a closing pool.
func (*Release) IgnoreDeadLetterLogging() {}
