package private

import "github.com/quire/quire/messages"

// To the pool, about the ledger.
type (
	// Share credits blocks that someone holds to another holder.
	Share struct {
		To      *Holder
		Like    *Holder // if set, To is new, and has the same salt, keys and prefix
		Purpose Purpose // of a new holder
		Length  int     // in slots of the tables
		Tables  [][]BlockID
	}

	// Reserve asks for all that a step needs, or nothing. The answer is Reserved.
	Reserve struct {
		Holders []*Holder
		Needs   [][]Need // by holder and group
	}

	// Reserved has the blocks that were credited to the holders.
	Reserved struct {
		Grants [][]Grant // by holder and group
	}

	// CheckFit asks whether a reservation would be granted. The answer is messages.Fit.
	CheckFit struct{ Reserve }

	// LimitSlots says that a holder now sees only the first slots of some blocks.
	LimitSlots struct {
		Holder *Holder
		Blocks []BlockID
		Slots  int
	}

	// Return gives some blocks back.
	Return struct {
		Holder   *Holder
		Blocks   []BlockID
		Priority Priority
		Lost     bool // to an eviction policy
	}

	// Release gives all of a holder's blocks back, and forgets it.
	Release struct{ Holder *Holder }

	// FindShared asks which of a sequence's blocks have another holder. The answer is FoundShared.
	FindShared struct {
		Holder *Holder
		Blocks int // logical ones
		Tables [][]BlockID
	}

	// FoundShared says for each logical block whether it is shared in any group.
	FoundShared struct{ Shared []bool }

	// SetHoles says whether a sequence has holes, so that compacting it may free memory.
	SetHoles struct {
		Holder *Holder
		Holes  bool
	}

	// ListHoles asks for the sequences that have holes. The answer is WithHoles.
	ListHoles struct{}

	// WithHoles lists sequences, the oldest first.
	WithHoles struct{ Sequences []*Holder }
)

// Purpose says what a holder is for, and so how it counts in the statistics.
type Purpose int

// The purposes.
const (
	NewSequence     Purpose = iota
	ResumedSequence         // its prompt has been counted before
	NoSequence              // a pin, a snapshot or a load
)

// Priority says how long a published block stays once nobody holds it.
type Priority int

// The priorities, from the highest.
const (
	Normal      Priority = iota // what a sequence had at its end
	ResumePoint                 // part of a checkpoint where a prompt ended or branched
	Periodic                    // part of a checkpoint at a multiple of the interval
	Unneeded                    // behind a window, and part of no checkpoint
)

// To the pool, about the prefix index.
type (
	// Match gives a new holder the longest cached prefix of a prompt. The answer is Matched.
	Match struct {
		Holder  *Holder
		Prompt  messages.Prompt
		Purpose Purpose
	}

	// Matched is a cached prefix.
	Matched struct {
		Length   int
		Known    int  // tokens that the index has, whether or not the prompt can resume there
		Diverged bool // another prompt goes on differently after those
		Tables   []Table
		State    Table
	}

	// Peek is Explain for a load from storage. The answer is Peeked.
	Peek struct{ Prompt messages.Prompt }

	// Peeked says what a load could add to a prompt's hit.
	Peeked struct {
		messages.Reuse
		Available int64 // bytes, once the hit's full blocks are held
		StateFits bool  // the cap on state blocks has room for one more
	}

	// Publish enters blocks into the prefix index. The last may be partial.
	Publish struct {
		Holder *Holder
		First  int // the logical block at which the tokens and the tables begin
		Tokens []int32
		Tables [][]BlockID // by KV group
		Ends   []int       // lengths at which a prompt or the sequence ended
	}

	// PublishState enters a checkpoint into the prefix index. The blocks before it are published.
	PublishState struct {
		Holder  *Holder
		Logical int     // the block in which it lies
		Tokens  []int32 // of that block, up to the checkpoint
		State   []BlockID
	}

	// MarkBranch names the published window and state blocks that it takes to resume at a
	// length where prompts branch. They then outlive what lies behind that point.
	MarkBranch struct {
		Holder *Holder
		Length int
		Blocks []BlockID
	}
)

// To the pool, from write-back.
type (
	// NextWriteBack ends the last write-back, and asks for the published blocks that have waited
	// longest to be saved. The answer is WriteBack. They stay in the eviction order, but their
	// memory is not reused until EndWriteBack.
	NextWriteBack struct {
		// ParentFirst says that the last blocks could not be saved for want of their parent.
		ParentFirst bool
	}

	// WriteBack is one logical block of a cached prefix. Without tokens there is nothing to save.
	WriteBack struct {
		Logical int
		Root    [32]byte // the digest of the salt
		Parent  [32]byte // the digest of the salt and all tokens before
		Tokens  []KeyedToken
		Ends    []int    // counts of the tokens after which a prompt or a sequence ended
		Memory  [][]byte // by group, nil where there is no block
	}

	// EndWriteBack says that the blocks have been copied.
	EndWriteBack struct{}

	// RetryWriteBack queues the last blocks again, as saving them has failed.
	RetryWriteBack struct{}
)

// To the pool, about prefixes that move between runtimes.
type (
	// WatchPrefixes has Watch called for the full blocks in the index, and then for each change. Nil ends that.
	WatchPrefixes struct{ Watch func(messages.PrefixEvent) }

	// ListHit asks for the blocks of a prompt's hit, if that has more than some tokens. The answer is ListedHit.
	ListHit struct {
		Prompt messages.Prompt
		Have   int
	}

	// ListedHit has any checkpoint, and then the logical blocks from the one in which those tokens end.
	ListedHit struct{ Blocks []ListedBlock }

	// ListedBlock is not held, so its Memory only shows which groups have a block. Sending it to the pool
	// is like NextWriteBack for this block, and fails if that has been evicted since.
	ListedBlock struct {
		WriteBack
		Under any // the node of its parent
	}

	// ListValuable asks for the prefixes that are most worth keeping. The answer is Valuable.
	ListValuable struct {
		Count int
		Bytes int64
	}

	// Valuable has a prompt for each prefix, whose hit is that prefix. The most valuable comes first.
	Valuable struct{ Prompts []messages.Prompt }
)

// To the pool, about statistics and dumps.
type (
	// CountSparse counts tokens that were prefilled sparsely.
	CountSparse struct{ Tokens int }

	// ListBlocks asks for the blocks in use. The answer is Blocks.
	ListBlocks struct{ Filter SaltFilter }

	// Blocks is by id.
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
)

// SaltFilter selects what belongs to one salt. The zero value selects everything.
type SaltFilter struct {
	Only bool
	Salt string
}

// Selects reports whether the filter selects a salt.
func (f SaltFilter) Selects(salt string) bool { return !f.Only || salt == f.Salt }

// Block is the pool's view of a block. A free one's Group is -1.
type Block struct {
	Group     int
	Holders   int
	Position  int     // of its first slot, if it is published
	Published []int32 // the tokens that the prefix index knows it by
}

// BlockUse is a Block without its tokens.
type BlockUse struct{ Group, Holders int32 }
