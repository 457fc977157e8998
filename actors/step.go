package actors

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/internal/reclaim"
	"github.com/quire/quire/internal/step"
	"github.com/quire/quire/messages"
)

// Input is the tokens that a step appends to one sequence: one to decode, or
// many to prefill.
type Input struct {
	Sequence *Sequence
	Tokens   []int32
	// Positions has one for each token, never below the one before. With nil
	// they go on from the last position + 1.
	Positions []int
	// Drafts are counts of the tokens, besides all and none, at which CommitFirst may
	// stop. Only state needs them, and each takes a block of it while the step lasts.
	Drafts []int
	// Checkpoints are counts after which other prompts are likely to branch off, such as the end
	// of a system prompt. They are kept if there is room, and outlive what follows them.
	Checkpoints []int
	// Scored asks for Step.Scores, from at most this many of the last tokens. It must be
	// 0 if an eviction policy scores.
	Scored int
	// Parents makes a tree of drafts of the tokens. It has for each the number of an earlier one, or -1
	// if it follows the sequence. A token sees only its ancestors among them, and has the position
	// and the bits that it would have after those. CommitFirst keeps one path.
	Parents []int
	// Source is the sequence that the tokens' queries go over in cross-attention, as it is when the
	// step begins. It is of Config.Sources, and must not be in a step then.
	Source *Sequence
}

// Step is a handle on one pass of a batch through a model. Its rows are the
// batch's tokens, in order. It takes one call at a time, and ends with Commit or
// Abort; if it is garbage collected before, it is aborted.
//
// A call with bad arguments changes nothing and may be corrected. A panic in a
// task, or the end of the step's context or runtime, aborts the step.
type Step struct {
	rt        *Runtime
	step      *step.Step
	sequences []*Sequence // which must not be collected before it
	cleanup   runtime.Cleanup

	mu     sync.Mutex
	losses []messages.Loss
}

// Begin starts a step, with room for the whole batch or for none of it. It
// never waits for memory: a batch that does not fit, even after compacting what
// edits left sparse and any eviction under pressure, fails at once with a
// *messages.ShortageError.
//
// The context covers the whole step. Once it is cancelled, the step's next
// phase or its commit fails, and aborts it.
func (rt *Runtime) Begin(ctx context.Context, batch []Input) (*Step, error) {
	s, err := rt.begin(ctx, rt.core.NewExecutor(ctx, executor.CallerWorks), batch)
	if err != nil {
		return nil, err
	}
	s.cleanup = runtime.AddCleanup(s, func(s *step.Step) { go s.Abort() }, s.step)
	return s, nil
}

// begin starts a step that runs on an executor, and lasts as long as that. The context covers only this call.
func (rt *Runtime) begin(ctx context.Context, e *executor.Executor, batch []Input) (*Step, error) {
	inputs, err := rt.checkBatch(batch)
	if err != nil {
		return nil, err
	}
	s := &Step{rt: rt}
	for _, input := range batch {
		s.sequences = append(s.sequences, input.Sequence, input.Source)
	}
	s.losses, err = reclaim.ForBatch(ctx, rt.core, inputs, func() (err error) {
		s.step, err = step.Begin(rt.core, e, inputs)
		return err
	})
	if err != nil {
		e.Close()
		return nil, err
	}
	return s, nil
}

func (rt *Runtime) checkBatch(batch []Input) ([]step.Input, error) {
	inputs := make([]step.Input, len(batch))
	for i, in := range batch {
		inputs[i] = step.Input{
			Tokens: in.Tokens, Positions: in.Positions,
			Drafts: in.Drafts, Checkpoints: in.Checkpoints, Scored: in.Scored, Parents: in.Parents,
		}
		if in.Source != nil {
			if in.Source.rt != rt.sources() {
				return nil, fmt.Errorf("the source of input %d is of another runtime than Config.Sources", i)
			}
			inputs[i].Source = in.Source.holder
		}
		if in.Sequence == nil {
			continue
		}
		if in.Sequence.rt != rt {
			return nil, fmt.Errorf("input %d is a sequence of another runtime", i)
		}
		inputs[i].Sequence = in.Sequence.holder
	}
	return inputs, step.Check(rt.core.Plan, inputs)
}

// Positions returns each row's position in its sequence, for RoPE and the like. If
// eviction rotates keys, it counts only the tokens that are held.
func (s *Step) Positions() []int { return s.step.Positions }

// AxisPositions returns each row's position on one axis, for M-RoPE. In a sequence without Grids,
// or whose grids have no such axis, it is that of Positions.
func (s *Step) AxisPositions(axis int) []int {
	if axis < 0 || axis >= len(s.step.Axes) {
		return s.step.Positions
	}
	return s.step.Axes[axis]
}

// Losses returns what eviction has taken on the step's account: from any sequence to
// make room for it, and after Commit from its own, to keep them to their budgets.
func (s *Step) Losses() []messages.Loss {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.losses)
}

// Workers returns the most tasks that Parallel runs at once.
func (s *Step) Workers() int { return s.step.Workers() }

// Parallel calls do for each task below tasks, on the attention actors and the
// calling goroutine, and returns when all are done. Calls that overlap have
// different worker numbers, below Workers, by which to keep scratch memory.
func (s *Step) Parallel(tasks int, do func(worker, task int)) error {
	defer runtime.KeepAlive(s)
	return s.step.Parallel(tasks, do)
}

// Attend stores a layer's new keys and values, then has each row attend to its
// sequence up to itself. The rows are [Heads][KeyDim] in query, [KVHeads][KeyDim]
// in key, [KVHeads][ValueDim] in value and [Heads][ValueDim] in output, which must not
// overlap the others. A number that is not finite, or would not be in the cache's type, gives
// a *messages.NotFiniteError. Attending a layer again in a step replaces what the step has stored there.
//
// Value is empty in a Latent layer, and so are key and value in one that SharesKV.
func (s *Step) Attend(layer int, query, key, value, output messages.Rows) error {
	return s.AttendWith(messages.Attend{Layer: layer, Query: query, Key: key, Value: value, Output: output})
}

// AttendWith is Attend with all that its message offers: chosen keys, only some rows, and cross-attention.
func (s *Step) AttendWith(request messages.Attend) error {
	defer runtime.KeepAlive(s)
	return s.step.Attend(&request)
}

// Recur computes a recurrent layer. It calls do for each input and each part below
// parts, as Parallel does, to write all of every state in Kept. A layer may take
// several calls, one for each of its tensors, say.
func (s *Step) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	defer runtime.KeepAlive(s)
	return s.step.Recur(layer, parts, do)
}

// Scores returns the attention that an input's tokens got in a layer that the step
// has attended, from the queries that Input.Scored or the eviction policy names.
func (s *Step) Scores(layer, input int) (messages.Scores, error) {
	defer runtime.KeepAlive(s)
	scores, err := s.step.Scores(&messages.GetScores{Layer: layer, Input: input})
	return orZero(scores), err
}

// Diversity measures some of an input's keys in a layer that the step has attended,
// as messages.GetDiversity describes.
func (s *Step) Diversity(layer, input, start, size int) ([][]float32, error) {
	defer runtime.KeepAlive(s)
	diversity, err := s.step.Diversity(&messages.GetDiversity{Layer: layer, Input: input, Start: start, Size: size})
	return orZero(diversity).Rows, err
}

// Commit ends the step and makes its tokens part of their sequences. If it
// fails, as when a declared layer was not computed, the step is aborted.
func (s *Step) Commit() error { return s.CommitFirst(nil) }

// CommitFirst is Commit for only the first keep[i] tokens of input i, as after
// a draft was partly accepted. With nil it keeps all. With state, each count
// must be 0, all, or one of the input's Drafts. Of a tree it keeps the path
// that ends with the last of those tokens, and keep must not be nil.
func (s *Step) CommitFirst(keep []int) error {
	outcomes, err := s.step.Commit(keep)
	if errors.Is(err, step.ErrBusy) {
		return err
	}
	s.cleanup.Stop()
	losses := reclaim.AfterCommit(s.rt.core, outcomes)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.losses, s.sequences = append(s.losses, losses...), nil
	return err
}

// Abort ends the step as if it had never begun. After the step's end it does nothing, so it can be
// deferred. During another call it skips the tasks that have not begun, and takes effect as that returns.
func (s *Step) Abort() {
	s.cleanup.Stop()
	s.step.Abort()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.sequences = nil
}
