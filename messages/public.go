// Package messages is Quire's protocol: every message, and the values that
// they carry.
//
// The messages in public.go, edits.go and queries.go are for a caller's own
// actors to send, as pointers, with Request. Each gets one answer: the one named, or Failed. The runtime
// reads a message's slices until it has answered. An actor that stops drops its
// queue, so watch those that you wait for.
//
// The handles of package actors speak the same protocol; internal.go has what
// the runtime's actors say among themselves.
package messages

import "github.com/asynkron/protoactor-go/actor"

// Open asks the runtime for a sequence that resumes from the longest cached
// prefix of the prompt. The answer is Opened.
type Open struct {
	Prompt Prompt
	// Owner takes the sequence with it when it stops. It defaults to the sender,
	// if that is an actor.
	Owner *actor.PID
}

// Fork asks a sequence for a twin that shares its blocks. The answer is Opened.
type Fork struct {
	Owner *actor.PID // as in Open
}

// Opened names a new sequence actor.
type Opened struct {
	Request  any
	Sequence *actor.PID
	Reused   int // tokens that it holds already
}

// Close ends a sequence, leaving its tokens in the prefix cache. The answer is
// Done, with the tokens that it had.
type Close struct{}

// Begin asks the runtime for a step, with room for the whole batch or for none
// of it. The answer is Began.
type Begin struct {
	Batch []Input
	Owner *actor.PID // as in Open; the step is aborted when it stops
}

// Input is the tokens that a step appends to one sequence.
type Input struct {
	Sequence *actor.PID
	Tokens   []int32
	// Positions has one for each token, never below the one before. With nil
	// they go on from the last position + 1.
	Positions []int
}

// Began names a new step's actor, which takes Attend and Parallel, and stops
// after Commit or Abort.
type Began struct {
	Request   any
	Step      *actor.PID
	Positions []int // of each row
}

// Attend asks a step to store one layer's keys and values and to attend. The
// answer is Done.
type Attend struct {
	Layer                     int
	Query, Key, Value, Output Rows
}

// Parallel asks a step to call Do for each task on the attention actors. The
// answer is Done.
type Parallel struct {
	Tasks int
	Do    func(worker, task int)
}

// Commit ends a step and makes its tokens part of their sequences. The answer is Done.
type Commit struct {
	Keep []int // how many of each input's tokens; nil keeps all
}

// Abort ends a step as if it had never begun. The answer is Done.
type Abort struct{}

// Done says that a request was carried out.
type Done struct {
	Request any
	Tokens  int // that it affected or counted
}

// Failed says that a request was not carried out.
type Failed struct {
	Request any
	Err     error
}
