package messages

import "cmp"

// To a sequence. They are answered from its committed state, also during a step.
type (
	// Describe asks for its Description.
	Describe struct{}

	// Count asks how many tokens are in a range. The answer is Done.
	Count struct{ Range Range }

	// ListTokens asks for the tokens in a range. The answer is Tokens.
	ListTokens struct{ Range Range }
)

// Description sums up a sequence. Tokens count even where a window or eviction has let their keys go.
type Description struct {
	Request any    `json:"-"`
	Label   string `json:"label"`
	Length  int    `json:"tokens"`
	Lowest  int    `json:"lowest"`  // position, or -1 if there is no token
	Highest int    `json:"highest"` // likewise
	// Holes are the positions between those that no token has.
	Holes []Range `json:"holes"`
	// Groups says what each group of layers still holds.
	Groups []Holding `json:"groups"`
	Busy   bool      `json:"busy"`
}

// Holding is what a group holds of a sequence.
type Holding struct {
	Blocks int `json:"blocks"`
	Tokens int `json:"tokens"`
	Lowest int `json:"lowest"` // position, or -1
	// Evicted are the positions that it has lost to an eviction policy.
	Evicted []Range `json:"evicted,omitempty"`
}

// Tokens lists tokens in order.
type Tokens struct {
	Request any
	Tokens  []Token
}

// Token is a token and where it stands.
type Token struct {
	Position int
	ID       int32
}

// To the runtime.
type (
	// GetStats asks for its Stats.
	GetStats struct{}

	// CountTokens asks for its TokenCount.
	CountTokens struct{}

	// Explain asks what opening a prompt would reuse. The answer is Reuse.
	Explain struct{ Prompt Prompt }

	// GetDump asks for an *actors.Dump.
	GetDump struct{}

	// GetBlockMap asks for an *actors.BlockMap.
	GetBlockMap struct{ LastTokens int }
)

// Stats is a snapshot of the pool. Free + Evictable + Held = Budget, in bytes.
type Stats struct {
	Budget    int64 `json:"budget_bytes"`
	Free      int64 `json:"free_bytes"`
	Evictable int64 `json:"evictable_bytes"` // cached blocks that no sequence holds
	Held      int64 `json:"held_bytes"`

	Sequences    int          `json:"sequences"`
	PromptTokens int64        `json:"prompt_tokens"`           // in all prompts so far
	ReusedTokens int64        `json:"reused_tokens"`           // of those, found in the cache
	SparseTokens int64        `json:"sparse_tokens,omitempty"` // prefilled sparsely so far
	Groups       []GroupStats `json:"groups"`
}

// GroupStats counts the blocks of the layers of one kind and shape.
type GroupStats struct {
	Name       string `json:"name"`
	Layers     []int  `json:"layers"`
	BlockBytes int    `json:"block_bytes"`
	Cap        int    `json:"cap,omitempty"` // on the blocks of a state group, if one is set

	Evictable int `json:"evictable"`
	Held      int `json:"held"`
	Shared    int `json:"shared"` // of the held ones, more than once

	Hits      int64 `json:"hits"`           // so far
	Evictions int64 `json:"evictions"`      // from the prefix cache
	Lost      int64 `json:"lost,omitempty"` // by sequences, to an eviction policy
}

// FolderStats describes the cache folder.
type FolderStats struct {
	Bytes int64 `json:"bytes"` // in the files of all models, as far as this process knows
	// The rest count since the start.
	HitTokens     int64 `json:"hit_tokens"` // read back into memory
	SavedBytes    int64 `json:"saved_bytes"`
	ReadFailures  int64 `json:"read_failures"` // of files that were bad, or too slow
	WriteFailures int64 `json:"write_failures"`
}

// TokenCount is the tokens of all sequences.
type TokenCount struct {
	Total int `json:"total"`
	// Distinct counts tokens once that sequences hold in the same slot.
	Distinct int `json:"distinct"`
}

// Reuse says how much of a prompt is cached, and why no more.
type Reuse struct {
	Request any    `json:"-"`
	Tokens  int    `json:"tokens"`
	OnDisk  int    `json:"on_disk"` // of those, read from the cache folder
	Matched int    `json:"matched"` // tokens that the index knows, whether or not their blocks are left
	Reason  Reason `json:"reason"`
	Group   string `json:"group,omitempty"` // with Evicted, the one that lacks a block
}

// Reason says why no more of a prompt can be reused. In JSON it is its code.
type Reason string

// The reasons.
const (
	LastToken Reason = "last_token"
	Diverged  Reason = "diverged"
	Exhausted Reason = "exhausted"
	Evicted   Reason = "evicted"
	NoState   Reason = "no_state"
	Disabled  Reason = "disabled"
)

var explanations = map[Reason]string{
	LastToken: "the last token must be computed",
	Diverged:  "the next token, or its keys, differ from what is cached",
	Exhausted: "nothing further is cached under this salt",
	Evicted:   "blocks that are needed to go on were evicted",
	NoState:   "no later checkpoint of the recurrent state is kept",
	Disabled:  "the prefix cache is off",
}

// String says it in words, which may change.
func (r Reason) String() string { return cmp.Or(explanations[r], string(r)) }
