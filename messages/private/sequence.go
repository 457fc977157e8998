package private

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// Spawn asks the runtime to start a sequence actor for Caller. It passes the
// message on to the actor once handles can be made for it.
type Spawn struct {
	Holder *Holder
	Props  *actor.Props
	Caller Caller
	// Ready is the answer, but for the request and the PID, if it is known already.
	// Otherwise the new actor answers.
	Ready *messages.Opened
}

// To a sequence, for work that involves more than one.
type (
	// Snapshot asks for the tokens in a range, under a Holder of their own whose
	// lease the caller must end. The answer is Snapped.
	Snapshot struct{ Range messages.Range }

	// Snapped is content that will not change while its lease lasts.
	Snapped struct {
		Content
		Prompt messages.Prompt // the salt, keys and label
		Holder *Holder
	}

	// Paste inserts a snapshot's tokens. The answer is Done.
	Paste struct{ Content *Content }

	// Propose checks a removal, and holds back other requests until Decide. The
	// answer to both is Done.
	Propose struct{ Range messages.Range }

	// Decide carries out or drops a proposal.
	Decide struct{ Apply bool }

	// Inspect asks for a copy of the committed state. The answer is Inspected.
	Inspect struct{}

	// Inspected has no lease: its blocks are names, not memory.
	Inspected struct {
		Content
		Spare       Table
		Salt        string
		Description messages.Description
	}

	// Sketch is Inspect with only the last so many tokens. The answer is Sketched.
	Sketch struct{ Tokens int }

	// Sketched has no lease either.
	Sketched struct {
		Number                  int
		Label, Salt             string
		Length, Lowest, Highest int
		Blocks                  []BlockID
		Last                    []int32
	}
)
