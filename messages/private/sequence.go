package private

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// To the runtime.
type (
	// Spawn asks for a sequence actor on blocks that its holder has already. The answer is Done.
	Spawn struct {
		Holder *Holder
		Reused int
		// Actor makes the actor, which closes gone once it answers no more.
		Actor func(gone chan<- struct{}) actor.Actor
	}

	// HandOver has the runtime answer a caller by message with what a sequence has made for it, and
	// see to its owner. That is a *Spawn or a *messages.Pinned.
	HandOver struct {
		Caller Caller
		Owner  *actor.PID // as the request names it
		Made   any
	}

	// StopSequence has the runtime stop a closed sequence. It follows the sequence's HandOvers, so their
	// answers reach a watcher before Terminated does.
	StopSequence struct{ PID *actor.PID }
)

// To a sequence, for work that involves more than one.
type (
	// TakeSnapshot asks for the tokens in a range. The answer is Snapshot.
	TakeSnapshot struct{ Range messages.Range }

	// Snapshot is content that stays as it is until its receiver ends the holder's lease.
	Snapshot struct {
		Content
		Prompt messages.Prompt // without tokens
		Holder *Holder
	}

	// Paste inserts a snapshot's tokens. The answer is Done.
	Paste struct {
		Content *Content
		Placed  bool // its sequence has spans or grids
	}

	// ProposeRemoval checks a removal, and locks the sequence until DecideRemoval. The answer is Done.
	ProposeRemoval struct{ Range messages.Range }

	// DecideRemoval carries out or drops the removal. The answer is Done.
	DecideRemoval struct{ Apply bool }

	// Inspect asks for a copy of the committed content. The answer is Inspected.
	Inspect struct{}

	// Inspected comes without a lease, so its block memory must not be touched.
	Inspected struct {
		Content
		Salt        string
		Description messages.Description
	}

	// Summarize is Inspect with only the last tokens. The answer is Summary.
	Summarize struct{ LastTokens int }

	// Summary is a sequence in outline.
	Summary struct {
		Number                  int
		Label, Salt             string
		Length, Lowest, Highest int
		Blocks                  []BlockID
		Last                    []int32
	}
)
