package private

import (
	"context"
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// Peer is an actor that a goroutine can call.
type Peer struct {
	Root *actor.RootContext
	PID  *actor.PID
	Gone <-chan struct{} // closed once no answer can come
	Name string          // for errors
	// Cause, if not nil, gets why the actor has crashed, before Gone is closed.
	Cause *error
}

// IsGone reports whether the actor answers no more.
func (p Peer) IsGone() bool {
	select {
	case <-p.Gone:
		return true
	default:
		return false
	}
}

// ErrClosed returns the error for an actor that is gone.
func (p Peer) ErrClosed() error {
	if p.Cause != nil && *p.Cause != nil {
		return fmt.Errorf("the %s is %w: %w", p.Name, messages.ErrClosed, *p.Cause)
	}
	return fmt.Errorf("the %s is %w", p.Name, messages.ErrClosed)
}

// Pending is a request that has been sent.
type Pending struct {
	peer   Peer
	answer <-chan any
}

// Send sends a request. Its answer may be awaited or ignored.
func (p Peer) Send(request any) Pending {
	answer := make(chan any, 1)
	if !p.IsGone() {
		p.Root.Send(p.PID, &goroutineCall{request, answer})
	}
	return Pending{p, answer}
}

// Await returns the answer to a request. It takes no context: no handler blocks,
// so the wait is short, and the outcome of a request is never left unknown.
func Await[Answer any](p Pending) (*Answer, error) {
	return AwaitWithin[Answer](context.Background(), p)
}

// AwaitWithin is Await for a request that may take long, and that changes nothing.
func AwaitWithin[Answer any](ctx context.Context, p Pending) (*Answer, error) {
	var answer any
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case answer = <-p.answer:
	case <-p.peer.Gone:
		select {
		case answer = <-p.answer:
		default:
			return nil, p.peer.ErrClosed()
		}
	}
	if failed, ok := answer.(*messages.Failed); ok {
		return nil, failed.Err
	}
	return answer.(*Answer), nil
}

// Ask sends a request and awaits its answer, unless the context has ended already.
func Ask[Answer any](ctx context.Context, p Peer, request any) (*Answer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return Await[Answer](p.Send(request))
}

// AskAll sends a request to every sequence before it waits for any. The answer of one that
// refuses or has ended is nil. The error is the first refusal of one that has not ended.
func AskAll[Answer any](sequences []*Holder, request any) (answers []*Answer, err error) {
	pending := make([]Pending, len(sequences))
	for i, sequence := range sequences {
		pending[i] = sequence.Actor.Send(request)
	}
	for _, p := range pending {
		answer, refusal := Await[Answer](p)
		answers = append(answers, answer)
		if err == nil && !errors.Is(refusal, messages.ErrClosed) {
			err = refusal
		}
	}
	return answers, err
}
