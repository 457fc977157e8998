package soak

import (
	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// stepper is a step, behind a handle or an actor.
type stepper interface {
	Positions() []int
	Losses() []messages.Loss
	Parallel(tasks int, do func(worker, task int)) error
	Attend(layer int, query, key, value, output messages.Rows) error
	Recur(layer, parts int, do func(worker, part int, state *messages.State)) error
	Scores(layer, input int) (messages.Scores, error)
	Diversity(layer, input, start, size int) ([][]float32, error)
	CommitFirst(keep []int) error
	Abort()
}

// begin begins a step in either way. Leave stops the actor that owns it, if any.
func (u *user) begin(batch []actors.Input) (_ stepper, leave func(), _ error) {
	if !u.chance(6) {
		step, err := u.rt.Begin(u.ctx, batch)
		return step, func() {}, err
	}
	u.did("by message")
	var request messages.Begin
	for _, in := range batch {
		request.Batch = append(request.Batch, messages.Input{
			Sequence: in.Sequence.PID(), Tokens: in.Tokens, Positions: in.Positions, Drafts: in.Drafts, Checkpoints: in.Checkpoints, Scored: in.Scored,
		})
	}
	e := u.newEnvoy()
	began, err := ask[messages.Began](e, u.rt.PID(), &request)
	if err != nil {
		e.leave()
	}
	return &messageStep{e, began}, e.leave, err
}

type messageStep struct {
	*envoy
	began messages.Began
}

func (s *messageStep) do(request any) error {
	done, err := ask[messages.Done](s.envoy, s.began.Step, request)
	s.began.Losses = append(s.began.Losses, done.Losses...)
	return err
}

func (s *messageStep) Positions() []int             { return s.began.Positions }
func (s *messageStep) Losses() []messages.Loss      { return s.began.Losses }
func (s *messageStep) CommitFirst(keep []int) error { return s.do(&messages.Commit{Keep: keep}) }
func (s *messageStep) Abort()                       { _ = s.do(&messages.Abort{}) } // It may have ended already.

func (s *messageStep) Parallel(tasks int, do func(worker, task int)) error {
	return s.do(&messages.Parallel{Tasks: tasks, Do: do})
}

func (s *messageStep) Attend(layer int, query, key, value, output messages.Rows) error {
	return s.do(&messages.Attend{Layer: layer, Query: query, Key: key, Value: value, Output: output})
}

func (s *messageStep) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	return s.do(&messages.Recur{Layer: layer, Parts: parts, Do: do})
}

func (s *messageStep) Scores(layer, input int) (messages.Scores, error) {
	return ask[messages.Scores](s.envoy, s.began.Step, &messages.GetScores{Layer: layer, Input: input})
}

func (s *messageStep) Diversity(layer, input, start, size int) ([][]float32, error) {
	answer, err := ask[messages.Diversity](s.envoy, s.began.Step, &messages.GetDiversity{Layer: layer, Input: input, Start: start, Size: size})
	return answer.Rows, err
}
