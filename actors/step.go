package actors

import (
	"errors"
	"runtime"
	"slices"

	"github.com/quire/quire/messages"
)

// Step is a handle on one pass of a batch through a model. Its rows are the
// batch's tokens, in order. It takes one call at a time, and ends with Commit or
// Abort; if it is garbage collected before, it is aborted.
//
// A call with bad arguments changes nothing and may be corrected. A panic in a
// task, or the end of the step's context or runtime, aborts the step.
type Step struct {
	step    *step
	cleanup runtime.Cleanup
}

// Positions returns each row's position in its sequence, for RoPE and the like. If
// eviction rotates keys, it counts only the tokens that are held.
func (s *Step) Positions() []int { return s.step.positions }

// Losses returns what eviction has taken on the step's account: from any sequence to
// make room for it, and after Commit from its own, to keep them to their budgets.
func (s *Step) Losses() []messages.Loss {
	s.step.mu.Lock()
	defer s.step.mu.Unlock()
	return slices.Clone(s.step.losses)
}

// Workers returns the most tasks that Parallel runs at once.
func (s *Step) Workers() int { return s.step.crew.Workers() }

// Parallel calls do for each task below tasks, on the attention actors and the
// calling goroutine, and returns when all are done. Calls that overlap have
// different worker numbers, below Workers, by which to keep scratch memory.
func (s *Step) Parallel(tasks int, do func(worker, task int)) error {
	defer runtime.KeepAlive(s)
	return s.step.parallel(tasks, do)
}

// Attend stores a layer's new keys and values, then has each row attend to its
// sequence up to itself. The rows are [Heads][KeyDim] in query, [KVHeads][KeyDim]
// in key, [KVHeads][ValueDim] in value and [Heads][ValueDim] in output, which must not
// overlap the others.
func (s *Step) Attend(layer int, query, key, value, output messages.Rows) error {
	defer runtime.KeepAlive(s)
	return s.step.attend(&messages.Attend{Layer: layer, Query: query, Key: key, Value: value, Output: output})
}

// Recur computes a recurrent layer. It calls do for each input and each part below
// parts, as Parallel does, to write all of every state in Kept. A layer may take
// several calls, one for each of its tensors, say.
func (s *Step) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	defer runtime.KeepAlive(s)
	return s.step.recur(layer, parts, do)
}

// Commit ends the step and makes its tokens part of their sequences. If it
// fails, as when a declared layer was not computed, the step is aborted.
func (s *Step) Commit() error { return s.CommitFirst(nil) }

// CommitFirst is Commit for only the first keep[i] tokens of input i, as after
// a draft was partly accepted. With nil it keeps all. With state, each count
// must be 0, all, or one of the input's Drafts.
func (s *Step) CommitFirst(keep []int) error {
	err := s.step.commit(keep)
	if !errors.Is(err, errStepBusy) {
		s.cleanup.Stop()
	}
	runtime.KeepAlive(s)
	return err
}

// Abort ends the step as if it had never begun. After the step's end it does
// nothing, so it can be deferred. During another call it takes effect as that returns.
func (s *Step) Abort() {
	s.cleanup.Stop()
	s.step.abort()
}
