package soak

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// envoy is a caller's own actor, which speaks to the runtime by messages and owns
// what it opens or begins.
type envoy struct {
	root    *actor.RootContext
	pid     *actor.PID
	current *errand
}

type errand struct {
	to      *actor.PID
	request any
	answer  chan any
}

// gone follows a Terminated, which overtakes any answer that is still queued.
type gone struct{ who *actor.PID }

func (w *world) newEnvoy() *envoy {
	e := &envoy{root: w.system.Root}
	e.pid = e.root.Spawn(actor.PropsFromFunc(e.receive))
	return e
}

func (e *envoy) leave() { e.root.Stop(e.pid) }

func (e *envoy) receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started, *actor.Stopping, *actor.Stopped, *actor.DeadLetterResponse:
	case *errand:
		e.current = m
		ctx.Watch(m.to)
		ctx.Request(m.to, m.request)
	case *actor.Terminated:
		ctx.Send(ctx.Self(), gone{m.Who})
	case gone:
		if e.current != nil && e.current.to.Equal(m.who) {
			e.deliver(ctx, &messages.Failed{Err: messages.ErrClosed})
		}
	default:
		e.deliver(ctx, m)
	}
}

func (e *envoy) deliver(ctx actor.Context, answer any) {
	if e.current != nil {
		ctx.Unwatch(e.current.to)
		e.current.answer <- answer
		e.current = nil
	}
}

func ask[Answer any](e *envoy, to *actor.PID, request any) (answer Answer, err error) {
	pending := make(chan any, 1)
	e.root.Send(e.pid, &errand{to, request, pending})
	switch m := (<-pending).(type) {
	case *Answer:
		return *m, nil
	case *messages.Failed:
		return answer, m.Err
	default:
		return answer, fmt.Errorf("a %T was answered with a %T", request, m)
	}
}

// visit has an actor open a sequence and fork it, and stop without closing them.
func (u *user) visit(like *sequence) error {
	e, prompt := u.newEnvoy(), u.prompt(like)
	defer e.leave()
	u.did("visit", prompt)
	opened, err := ask[messages.Opened](e, u.rt.PID(), &messages.Open{Prompt: prompt})
	if err != nil {
		return err
	}
	twin, err := ask[messages.Opened](e, opened.Sequence, &messages.Fork{})
	if err == nil && twin.Reused != opened.Reused {
		return fmt.Errorf("a fork of %d tokens has %d", opened.Reused, twin.Reused)
	}
	return err
}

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
