package actors_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
)

func startInSystem(t *testing.T, options ...func(*actors.Config)) (*rig, *actor.ActorSystem) {
	system := actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	t.Cleanup(system.Shutdown)
	return start(t, 64, append(options, func(c *actors.Config) { c.System = system })...), system
}

// client is a caller's own actor, which a test speaks through. It runs the scripts that it is sent,
// and passes on all else that it hears.
type client struct {
	t      *testing.T
	system *actor.ActorSystem
	pid    *actor.PID
	heard  chan any
}

type script func(actor.Context)

func newClient(t *testing.T, system *actor.ActorSystem) *client {
	c := &client{t: t, system: system, heard: make(chan any, 16)}
	c.pid = system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case script:
			m(ctx)
		case *actor.Terminated:
			c.heard <- m
		case actor.SystemMessage, actor.AutoReceiveMessage:
		default:
			c.heard <- m
		}
	}))
	return c
}

func (c *client) do(f script) { c.system.Root.Send(c.pid, f) }

func (c *client) send(to *actor.PID, message any) {
	c.do(func(ctx actor.Context) { ctx.Request(to, message) })
}

// hear waits for the client's next message, which must be an Answer.
func hear[Answer any](c *client) *Answer {
	c.t.Helper()
	answer := <-c.heard
	require.IsType(c.t, new(Answer), answer, "%+v", answer)
	return answer.(*Answer)
}

func ask[Answer any](c *client, to *actor.PID, message any) *Answer {
	c.t.Helper()
	c.send(to, message)
	return hear[Answer](c)
}
