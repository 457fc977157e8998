package private

import (
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// Call carries a request from a goroutine, which has no PID to be answered at.
type Call struct {
	Request any
	Answer  chan<- any // with room for one
}

// IgnoreDeadLetterLogging keeps quiet about calls to an actor that has just
// stopped; the caller learns of that by other means.
func (*Call) IgnoreDeadLetterLogging() {}

// Caller is a request and whoever waits for its answer: an actor, a goroutine or nobody.
type Caller struct {
	Request any
	sender  *actor.PID
	answer  chan<- any
}

// Serve hands an actor's current message to handle. If that panics, the caller
// gets the error and the actor stops, since its state is in doubt. It returns that error.
func Serve(ctx actor.Context, handle func(actor.Context, Caller)) (crash *messages.PanicError) {
	caller := Caller{Request: ctx.Message(), sender: ctx.Sender()}
	if call, ok := caller.Request.(*Call); ok {
		caller = Caller{Request: call.Request, answer: call.Answer}
	}
	if request := reflect.ValueOf(caller.Request); request.Kind() == reflect.Pointer && request.IsNil() {
		caller.Finish(ctx, fmt.Errorf("the message is a nil %T", caller.Request))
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

// Answer sends the answer. It never blocks.
func (c Caller) Answer(ctx actor.SenderContext, answer any) {
	if c.sender != nil {
		ctx.Send(c.sender, answer)
		return
	}
	select {
	case c.answer <- answer:
	default:
	}
}

// Finish answers Failed with an error and Done without.
func (c Caller) Finish(ctx actor.SenderContext, err error) {
	if err != nil {
		c.Answer(ctx, &messages.Failed{Request: c.Request, Err: err})
	} else {
		c.Answer(ctx, &messages.Done{Request: c.Request})
	}
}

// Refuse answers a request that the actor does not know.
func (c Caller) Refuse(ctx actor.SenderContext, who string) {
	c.Finish(ctx, fmt.Errorf("%s does not take a %T", who, c.Request))
}

// Owner returns named if there is one, or else the sender if it is an actor.
// A future is no owner: it ends with its first answer.
func (c Caller) Owner(system *actor.ActorSystem, named *actor.PID) *actor.PID {
	if named != nil || c.sender == nil {
		return named
	}
	process, alive := system.ProcessRegistry.Get(c.sender)
	if _, isActor := process.(*actor.ActorProcess); isActor || !alive {
		return c.sender
	}
	return nil
}
