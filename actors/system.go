package actors

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages/private"
)

// stopOnFailure never restarts: a restart loses state, and can revive an actor that was being stopped.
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

// serve makes an actor of a handler of requests.
func serve(handle func(actor.Context, private.Caller)) actor.ReceiveFunc {
	return func(ctx actor.Context) { _ = private.Serve(ctx, handle) }
}

// propsOf returns the props for one actor of the runtime.
func propsOf(system *actor.ActorSystem, a actor.Actor, options ...actor.PropsOption) *actor.Props {
	mailbox := &watchedMailbox{Mailbox: actor.Unbounded()(), root: system.Root}
	receive := func(ctx actor.Context) {
		a.Receive(ctx)
		if _, stopped := ctx.Message().(*actor.Stopped); stopped {
			mailbox.notifyWatchers(ctx.Self())
		}
	}
	options = append(options,
		actor.WithSupervisor(stopOnFailure), actor.WithMailbox(func() actor.Mailbox { return mailbox }))
	return actor.PropsFromFunc(receive, options...)
}

// watchedMailbox keeps its actor's watchers itself, and sends them Terminated as an ordinary message.
// Proto.Actor sends it as a system message, which would overtake the actor's last answers.
type watchedMailbox struct {
	actor.Mailbox
	root *actor.RootContext

	mu       sync.Mutex
	watchers actor.PIDSet
	stopped  *actor.PID // once the actor has
}

// PostSystemMessage implements actor.Mailbox.
func (b *watchedMailbox) PostSystemMessage(message any) {
	switch m := message.(type) {
	case *actor.Watch:
		b.mu.Lock()
		b.watchers.Add(m.Watcher)
		stopped := b.stopped
		b.mu.Unlock()
		if stopped != nil {
			b.notifyWatchers(stopped)
		}
	case *actor.Unwatch:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers.Remove(m.Watcher)
	default:
		b.Mailbox.PostSystemMessage(message)
	}
}

func (b *watchedMailbox) notifyWatchers(self *actor.PID) {
	b.mu.Lock()
	watchers := b.watchers.Values()
	b.watchers, b.stopped = actor.PIDSet{}, self
	b.mu.Unlock()
	for _, watcher := range watchers {
		b.root.Send(watcher, &actor.Terminated{Who: self})
	}
}
