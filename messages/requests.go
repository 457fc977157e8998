// Package messages is Quire's protocol: every message, and the values that
// they carry.
//
// The messages here are for a caller's own actors to send, as pointers, with
// Request. Each gets one answer: the one named, or Failed. Wrap one in a Call to
// give it an id or a deadline. The runtime reads a message's slices until it has
// answered. An actor that stops drops its queue, so watch those that you wait
// for: while the runtime is open, their Terminated comes after all their answers.
//
// The handles of package actors speak the same protocol. What the runtime's
// actors say among themselves is in package private.
package messages

import "github.com/asynkron/protoactor-go/actor"

// Open asks the runtime for a sequence that resumes from the longest cached
// prefix of the prompt. The answer is Opened.
type Open struct {
	Prompt Prompt
	// Resume says that the prompt is a suspended sequence's: all of it may be
	// reused, and it stays out of the statistics.
	Resume bool
	// Owner closes the sequence by stopping or being restarted. It defaults to the
	// sender, if that is an actor.
	Owner *actor.PID
}

// Fork asks a sequence for a copy that shares its blocks. The answer is Opened.
type Fork struct {
	Owner *actor.PID // as in Open
}

// Opened names a new sequence actor. Keep its PID as you would a handle: once that
// pointer is garbage collected, the sequence is closed.
type Opened struct {
	Request  any
	Sequence *actor.PID
	Reused   int // tokens that it holds already
}

// Close ends a sequence, leaving its tokens in the prefix cache. The answer is
// Done, with the tokens that it had.
type Close struct{}

// Suspend closes a sequence that is to be resumed. The answer is Suspended.
type Suspend struct{}

// Suspended has what it takes to resume a sequence. The prompt's tokens are those
// that were committed, even if it was opened with more.
type Suspended struct {
	Request any
	Prompt  Prompt
}

// Checkpoint makes all that a sequence holds findable at once. The answer is Done.
type Checkpoint struct{}

// Pin is Checkpoint, and keeps that from eviction. The answer is Pinned.
type Pin struct {
	Owner *actor.PID // as in Open; if it is nil, the pin also ends when its Pinned is garbage collected
}

// Pinned stands for a pin, until it is sent to the runtime in Unpin.
type Pinned struct {
	Request any
	Tokens  int
	Hold    any // what the runtime knows the pin by
}

// AwaitIdle asks a sequence to answer Done as soon as it is in no step.
type AwaitIdle struct{}

// Unpin ends a pin. The answer is Done.
type Unpin struct{ Pinned *Pinned }

// Begin asks the runtime for a step, with room for the whole batch or for none
// of it. The answer is Began.
type Begin struct {
	Batch []Input
	Owner *actor.PID // as in Open; it aborts the step
}

// Input is the tokens that a step appends to one sequence.
type Input struct {
	Sequence *actor.PID
	Tokens   []int32
	// Positions has one for each token, never below the one before. With nil
	// they go on from the last position + 1.
	Positions []int
	// These are as in actors.Input.
	Drafts, Checkpoints []int
	Scored              int
	Parents             []int
	Source              *actor.PID
}

// Began names a new step's actor, which takes the messages below, and stops after
// Commit or Abort. Once the PID is garbage collected, the step is aborted.
type Began struct {
	Request   any
	Step      *actor.PID
	Positions []int   // of each row
	Axes      [][]int // each row's position by axis, if a sequence has Grids
	Losses    []Loss  // that made room for it
}

// Loss is what an eviction policy took from a sequence at one time.
type Loss struct {
	Sequence  *actor.PID
	Positions [][]Range // by group, as in Stats
	Tokens    int       // in the group that lost most
}

// Attend asks a step to store one layer's keys and values and to attend. The
// answer is Done.
//
// Without Query and Output it only stores. Without Key and Value it only attends: in a layer that
// shares another's cache, in one that the step has stored already, or with Cross.
type Attend struct {
	Layer                     int
	Query, Key, Value, Output Rows

	// Chosen limits each query to some positions, among those that it would see. It has an entry for
	// each row of Query, or for each row and KV head. An entry's ranges are in rising order, and nil is no
	// limit. A query that sees no key gets zeros.
	Chosen [][]Range
	// Only, unless it is nil, lists the step's rows that Query and Output have, in rising order. It is
	// for a call that only attends.
	Only []int
	// Cross has each row attend to all that its input's Source holds, or get zeros without one.
	// Layer is then a layer of the sources' runtime.
	Cross bool
}

// GetScores asks a step for what an input's tokens got in a layer that it has
// attended. The answer is Scores.
type GetScores struct{ Layer, Input int }

// Scores has the attention weight of each token that the layer holds, new ones
// included, summed over all heads and the scored queries.
type Scores struct {
	Request   any
	Positions []int
	Weights   []float32
}

// GetDiversity asks a step how diverse an input's keys are in a layer that it has
// attended. The range is whole blocks, in slots of those that the layer holds: in a
// sequence that was never edited or evicted from, positions. The answer is Diversity.
type GetDiversity struct{ Layer, Input, Start, Size int }

// Diversity has a row of Size numbers for each block, as attention.Zone describes.
type Diversity struct {
	Request any
	Rows    [][]float32
}

// Recur asks a step to call Do for each input and each part of a recurrent
// layer, on the attention actors. The answer is Done.
type Recur struct {
	Layer, Parts int
	Do           func(worker, part int, state *State)
}

// Parallel asks a step to call Do for each task on the attention actors. The
// answer is Done.
type Parallel struct {
	Tasks int
	Do    func(worker, task int)
}

// Commit ends a step and makes its tokens part of their sequences. The answer is Done.
type Commit struct {
	Keep []int // as for actors.Step.CommitFirst; nil keeps all
}

// Abort ends a step as if it had never begun. It interrupts a phase that is running
// and fails those that are queued, unless a Commit was sent before it and is still within its deadline.
// The answer is Done.
type Abort struct{}

// Done says that a request was carried out.
type Done struct {
	Request any
	Tokens  int    // that it affected or counted
	Losses  []Loss // after Commit, what eviction took to keep sequences to their budgets
}

// Failed says that a request was not carried out.
type Failed struct {
	Request any
	Err     error
}
