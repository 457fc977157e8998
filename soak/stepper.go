package soak

import (
	"context"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// stepper is a step, behind a handle or an actor.
type stepper interface {
	Positions() []int
	AxisPositions(axis int) []int
	Losses() []messages.Loss
	Parallel(tasks int, do func(worker, task int)) error
	AttendWith(request messages.Attend) error
	Recur(layer, parts int, do func(worker, part int, state *messages.State)) error
	Scores(layer, input int) (messages.Scores, error)
	Diversity(layer, input, start, size int) ([][]float32, error)
	CommitFirst(keep []int) error
	Abort()
}

// input is what a step appends to one of a user's sequences. Its Sequence and Source are filled in
// when it is sent.
type input struct {
	messages.Input
	to, source *sequence
}

func membersOf(batch []input) (members []*sequence) {
	for _, in := range batch {
		members = append(members, in.to)
	}
	return members
}

func forHandles(batch []input) (inputs []actors.Input) {
	for _, in := range batch {
		inputs = append(inputs, actors.Input{
			Sequence: in.to.direct(), Tokens: in.Tokens, Positions: in.Positions,
			Drafts: in.Drafts, Checkpoints: in.Checkpoints, Scored: in.Scored, Parents: in.Parents,
		})
		if in.source != nil {
			inputs[len(inputs)-1].Source = in.source.direct()
		}
	}
	return inputs
}

func forMessages(batch []input) (inputs []messages.Input) {
	for _, in := range batch {
		in.Sequence = in.to.PID()
		if in.source != nil {
			in.Source = in.source.PID()
		}
		inputs = append(inputs, in.Input)
	}
	return inputs
}

// begin begins a step by handle or by message. A step by message has an owner of its own, which its Abort stops.
func (u *user) begin(batch []input) (stepper, error) {
	involved := membersOf(batch)
	if source := batch[0].source; source != nil {
		involved = append(involved, source)
	}
	if !u.byMessage(involved...) {
		return u.rt.Begin(u.ctx, forHandles(batch))
	}
	u.did("by message")
	owner := u.newProxy()
	began, err := ask[messages.Began](u.ctx, owner, u.rt.PID(), &messages.Begin{Batch: forMessages(batch)})
	if err != nil {
		owner.stop()
		return nil, err
	}
	return &messageStep{ctx: u.ctx, owner: owner, began: began}, nil
}

// messageStep is a step that was begun by message.
type messageStep struct {
	ctx   context.Context
	owner *proxy // nil once it has stopped
	began messages.Began
}

func (s *messageStep) do(request any) error {
	done, err := ask[messages.Done](s.ctx, s.owner, s.began.Step, request)
	s.began.Losses = append(s.began.Losses, done.Losses...)
	return err
}

func (s *messageStep) Abort() {
	if s.owner != nil {
		_, _ = askTokens(context.Background(), s.owner, s.began.Step, &messages.Abort{}) // It may have ended already.
		s.owner.stop()
		s.owner = nil
	}
}

// orphan leaves a step to the runtime, by ending its owner's life. It returns once its sequences are idle.
func (u *user) orphan(step *messageStep, members []*sequence) error {
	owner := step.owner
	step.owner = nil
	u.retained = append(u.retained, step.began.Step)
	if restarted := u.endLife(owner); restarted {
		defer owner.stop()
	}
	for _, s := range members {
		if !slices.Contains(u.sequences, s) {
			continue
		}
		if err := s.AwaitIdle(context.Background()); err != nil {
			return err
		}
	}
	return nil
}

func (s *messageStep) Positions() []int             { return s.began.Positions }
func (s *messageStep) Losses() []messages.Loss      { return s.began.Losses }
func (s *messageStep) CommitFirst(keep []int) error { return s.do(&messages.Commit{Keep: keep}) }

func (s *messageStep) Parallel(tasks int, do func(worker, task int)) error {
	return s.do(&messages.Parallel{Tasks: tasks, Do: do})
}

func (s *messageStep) AttendWith(request messages.Attend) error { return s.do(&request) }

func (s *messageStep) AxisPositions(axis int) []int { return s.began.Axes[axis] }

func (s *messageStep) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	return s.do(&messages.Recur{Layer: layer, Parts: parts, Do: do})
}

func (s *messageStep) Scores(layer, input int) (messages.Scores, error) {
	return ask[messages.Scores](s.ctx, s.owner, s.began.Step, &messages.GetScores{Layer: layer, Input: input})
}

func (s *messageStep) Diversity(layer, input, start, size int) ([][]float32, error) {
	request := &messages.GetDiversity{Layer: layer, Input: input, Start: start, Size: size}
	answer, err := ask[messages.Diversity](s.ctx, s.owner, s.began.Step, request)
	return answer.Rows, err
}
