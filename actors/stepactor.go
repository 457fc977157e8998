package actors

import (
	"context"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// stepActor stands in for a handle when a step is begun by message. It does the
// waiting that its caller must not, and leaves all arithmetic to the workers.
type stepActor struct {
	rt       *Runtime
	beginner private.Caller
	batch    []messages.Input
	owner    *actor.PID
	step     *step
}

func (a *stepActor) handle(ctx actor.Context, caller private.Caller) {
	switch m := caller.Request.(type) {
	case *actor.Started:
		a.start(ctx)
	case *messages.Attend:
		a.finish(ctx, caller, a.step.attend(m))
	case *messages.GetScores:
		if scores, err := a.step.scoresOf(m); err != nil {
			a.finish(ctx, caller, err)
		} else {
			scores.Request = m
			caller.Answer(ctx, scores)
		}
	case *messages.GetDiversity:
		if diversity, err := a.step.diversityOf(m); err != nil {
			a.finish(ctx, caller, err)
		} else {
			diversity.Request = m
			caller.Answer(ctx, diversity)
		}
	case *messages.Recur:
		a.finish(ctx, caller, a.step.recur(m.Layer, m.Parts, m.Do))
	case *messages.Parallel:
		a.finish(ctx, caller, a.step.parallel(m.Tasks, m.Do))
	case *messages.Commit:
		begun := len(a.step.losses)
		if err := a.step.commit(m.Keep); err != nil {
			a.finish(ctx, caller, err)
		} else {
			caller.Answer(ctx, &messages.Done{Request: m, Losses: a.step.losses[begun:]})
			ctx.Poison(ctx.Self())
		}
	case *messages.Abort, *actor.Terminated: // The only actor that it watches is its owner.
		a.step.abort()
		a.finish(ctx, caller, nil)
	case *actor.Stopping:
		a.step.abort()
		if a.owner != nil {
			ctx.Unwatch(a.owner)
		}
	default:
		caller.Refuse(ctx, "a step")
	}
}

func (a *stepActor) start(ctx actor.Context) {
	batch := make([]Input, len(a.batch))
	for i, input := range a.batch {
		batch[i] = Input{Tokens: input.Tokens, Positions: input.Positions, Drafts: input.Drafts, Checkpoints: input.Checkpoints, Scored: input.Scored}
		if input.Sequence != nil {
			batch[i].Sequence = a.rt.sequenceAt(input.Sequence)
		}
	}
	var err error
	if a.step, err = a.rt.begin(context.Background(), batch, false); err != nil {
		a.step = &step{crew: &crew{}, ended: err}
		a.finish(ctx, a.beginner, err)
		return
	}
	if a.owner != nil {
		ctx.Watch(a.owner)
	}
	a.beginner.Answer(ctx, &messages.Began{Request: a.beginner.Request, Step: ctx.Self(), Positions: a.step.positions, Losses: slices.Clip(a.step.losses)})
}

// finish answers, and stops the actor once the step has ended. Messages that
// are queued by then still get their error.
func (a *stepActor) finish(ctx actor.Context, caller private.Caller, err error) {
	caller.Finish(ctx, err)
	if a.step.ended != nil {
		ctx.Poison(ctx.Self())
	}
}
