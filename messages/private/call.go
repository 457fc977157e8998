package private

import (
	"context"
	"fmt"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// goroutineCall carries a request from a goroutine, which has no PID to be answered at.
type goroutineCall struct {
	request any
	answer  chan<- any // with room for one
}

// IgnoreDeadLetterLogging keeps quiet about calls to an actor that has just
// stopped. The caller learns of that from Peer.Gone.
func (*goroutineCall) IgnoreDeadLetterLogging() {}

// Caller is a request and whoever waits for its answer: an actor, a future, a goroutine or nobody.
type Caller struct {
	Request any
	call    *messages.Call // if the request came in one
	sender  *actor.PID
	answer  chan<- any
}

func callerOf(ctx actor.Context) Caller {
	switch m := ctx.Message().(type) {
	case *goroutineCall:
		return Caller{Request: m.request, answer: m.answer}
	case *messages.Call:
		if m != nil {
			return Caller{Request: m.Request, call: m, sender: ctx.Sender()}
		}
	}
	return Caller{Request: ctx.Message(), sender: ctx.Sender()}
}

// Serve hands an actor's current message to handle. If that panics, the caller gets
// the error and the actor stops, since its state is in doubt. Serve returns that error.
func Serve(ctx actor.Context, handle func(actor.Context, Caller)) (crash *messages.PanicError) {
	caller := callerOf(ctx)
	if err := caller.check(); err != nil {
		caller.Finish(ctx, err)
		return nil
	}
	defer func() {
		if value := recover(); value != nil {
			crash = &messages.PanicError{Value: value, Stack: debug.Stack()}
			ctx.Logger().Error("actor crashed", "actor", ctx.Self().Id, "error", crash, "stack", string(crash.Stack))
			caller.Finish(ctx, crash)
			ctx.Stop(ctx.Self())
		}
	}()
	handle(ctx, caller)
	return nil
}

func (c Caller) check() error {
	if request := reflect.ValueOf(c.Request); request.Kind() == reflect.Pointer && request.IsNil() {
		return fmt.Errorf("the message is a nil %T", c.Request)
	}
	return c.Expired()
}

// Deadline returns the request's deadline, which is zero without one.
func (c Caller) Deadline() time.Time {
	if c.call == nil {
		return time.Time{}
	}
	return c.call.Deadline
}

// Expired returns an error if the deadline has passed.
func (c Caller) Expired() error {
	if deadline := c.Deadline(); !deadline.IsZero() && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return nil
}

// Context returns a context that ends with its parent, or at the deadline.
func (c Caller) Context(parent context.Context) (context.Context, context.CancelFunc) {
	if c.Deadline().IsZero() {
		return context.WithCancel(parent)
	}
	return context.WithDeadline(parent, c.Deadline())
}

// Answer sends the answer. It never blocks.
func (c Caller) Answer(ctx actor.SenderContext, answer any) {
	if c.call != nil {
		answer = &messages.Reply{ID: c.call.ID, Answer: answer}
	}
	if c.sender != nil {
		ctx.Send(c.sender, answer)
		return
	}
	select {
	case c.answer <- answer:
	default:
	}
}

// Respond answers Failed if there is an error, and else with the answer.
func (c Caller) Respond(ctx actor.SenderContext, answer any, err error) {
	if err != nil {
		answer = &messages.Failed{Request: c.Request, Err: err}
	}
	c.Answer(ctx, answer)
}

// Finish answers Failed with an error and Done without.
func (c Caller) Finish(ctx actor.SenderContext, err error) {
	c.Respond(ctx, &messages.Done{Request: c.Request}, err)
}

// Refuse answers a request that the actor does not know.
func (c Caller) Refuse(ctx actor.SenderContext, who string) {
	c.Finish(ctx, fmt.Errorf("%s does not take a %T", who, c.Request))
}

// IsGoroutine reports whether the request came through a Peer.
func (c Caller) IsGoroutine() bool { return c.answer != nil }

// Listens reports whether an answer by message would reach anyone. A future that has timed out is gone.
func (c Caller) Listens(system *actor.ActorSystem) bool {
	_, alive := system.ProcessRegistry.Get(c.sender)
	return alive
}

// Owner returns named if there is one, or else the sender if it is an actor.
// A future is no owner: it ends with its first answer.
func (c Caller) Owner(system *actor.ActorSystem, named *actor.PID) *actor.PID {
	if named != nil {
		return named
	}
	process, _ := system.ProcessRegistry.Get(c.sender)
	if _, isActor := process.(*actor.ActorProcess); isActor {
		return c.sender
	}
	return nil
}
