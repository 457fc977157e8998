package messages

import (
	"io"

	"github.com/asynkron/protoactor-go/actor"
)

// The answer to each edit is Done, with the number of tokens that it affected; for
// Forget, Purge and Save that is 0. One that is refused changes nothing.

// To a sequence.
type (
	// Truncate keeps only the first Length tokens.
	Truncate struct{ Length int }

	// Remove drops the tokens in a range. Later ones keep their positions.
	Remove struct{ Range Range }

	// Shift adds to the positions in a range, and drops what falls below 0.
	Shift struct {
		Range Range
		Delta int
	}

	// Divide divides the positions in a range, rounding down.
	Divide struct {
		Range   Range
		Divisor int
	}

	// Relabel changes the sequence's name in dumps.
	Relabel struct{ Label string }
)

// To the runtime.
type (
	// Copy gives one sequence another's tokens in a range, at the same positions
	// and in the same blocks.
	Copy struct {
		From, To *actor.PID
		Range    Range
	}

	// RemoveAll is Remove for every sequence, or for none.
	RemoveAll struct{ Range Range }

	// Keep closes every sequence but one.
	Keep struct{ Sequence *actor.PID }

	// Clear empties every sequence and the prefix cache.
	Clear struct{}

	// Forget evicts all that no sequence holds. It counts no tokens.
	Forget struct{}

	// Purge is Forget for one salt, or with All for every one, that also removes their
	// files from the cache folder.
	Purge struct {
		Salt string
		All  bool
	}

	// Compact moves a sequence's tokens into its holes, or with nil every
	// sequence's that is not in a step.
	Compact struct{ Sequence *actor.PID }

	// Save writes a sequence out. Identity names the model that computed it.
	Save struct {
		Sequence *actor.PID
		Writer   io.Writer
		Identity string
	}

	// Restore opens a sequence that was saved. Its answer is Opened.
	Restore struct {
		Reader   io.Reader
		Identity string
		Owner    *actor.PID // as in Open
	}
)
