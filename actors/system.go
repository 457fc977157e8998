package actors

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// stopOnFailure never restarts: a restart loses state, and can revive an actor
// that was being stopped.
var stopOnFailure = actor.NewOneForOneStrategy(0, 0, func(any) actor.Directive { return actor.StopDirective })

// host returns the caller's system, or else a new one and a way to shut it down.
func host(system *actor.ActorSystem, logger *slog.Logger) (_ *actor.ActorSystem, leave func()) {
	if system != nil {
		return system, func() {}
	}
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	system = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return logger }),
		// A dead letter starts a goroutine that lives for this long.
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	return system, system.Shutdown
}

func serve(handle func(actor.Context, private.Caller), options ...actor.PropsOption) *actor.Props {
	options = append(options, actor.WithSupervisor(stopOnFailure))
	return actor.PropsFromFunc(func(ctx actor.Context) { _ = private.Serve(ctx, handle) }, options...)
}

// peer is an actor that a goroutine can call.
type peer struct {
	root *actor.RootContext
	pid  *actor.PID
	gone <-chan struct{} // closed once no answer can come
	name string
	fate *error // optional: why it has gone, if not on request; set before gone is closed
}

func (p peer) errClosed() error {
	if fate := orZero(p.fate); fate != nil {
		return fmt.Errorf("the %s is %w: %w", p.name, messages.ErrClosed, fate)
	}
	return fmt.Errorf("the %s is %w", p.name, messages.ErrClosed)
}

// send starts a call, for await to finish.
func (p peer) send(request any) <-chan any {
	answer := make(chan any, 1)
	if !isClosed(p.gone) {
		p.root.Send(p.pid, &private.Call{Request: request, Answer: answer})
	}
	return answer
}

// await returns the answer to a call. It takes no context: no handler blocks,
// so the wait is short, and a request once sent is never left half known.
func await[Answer any](p peer, pending <-chan any) (*Answer, error) {
	var answer any
	select {
	case answer = <-pending:
	case <-p.gone:
		select {
		case answer = <-pending:
		default:
			return nil, p.errClosed()
		}
	}
	if failed, ok := answer.(*messages.Failed); ok {
		return nil, failed.Err
	}
	return answer.(*Answer), nil
}

func call[Answer any](ctx context.Context, p peer, request any) (*Answer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return await[Answer](p, p.send(request))
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
