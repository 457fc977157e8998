package actors

import (
	"cmp"
	"context"
	"runtime"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
	"github.com/quire/quire/seqactor"
)

// Sequence is a handle on a sequence actor. If it is garbage collected, the
// sequence is closed.
type Sequence struct {
	rt      *Runtime
	holder  *private.Holder
	reused  int
	cleanup runtime.Cleanup
}

// Open starts a sequence on the longest cached prefix of the prompt. It holds
// the first Reused tokens already; append the rest in steps. At least the last
// token is left, since it must yield logits.
func (rt *Runtime) Open(ctx context.Context, prompt messages.Prompt) (*Sequence, error) {
	return rt.spawn(rt.match(ctx, &messages.Open{Prompt: prompt}))
}

// Resume is Open for a suspended sequence: it may reuse every token, unless eviction needs the
// last ones computed, and stays out of the statistics. Append the tokens beyond Reused again.
func (rt *Runtime) Resume(ctx context.Context, prompt messages.Prompt) (*Sequence, error) {
	return rt.spawn(rt.match(ctx, &messages.Open{Prompt: prompt, Resume: true}))
}

// match takes hold of a prompt's cached prefix, and returns the request for a sequence on it.
func (rt *Runtime) match(ctx context.Context, m *messages.Open) (*private.Spawn, error) {
	prompt, err := rt.accept(m.Prompt)
	if err != nil {
		return nil, err
	}
	request := &private.Match{Holder: private.NewHolder(), Prompt: prompt}
	if m.Resume {
		request.Purpose = private.ResumedSequence
		if !rt.core.Plan.ComputesEnds() { // The last token is never reused, so one is added for that.
			request.Prompt.Tokens = append(request.Prompt.Tokens, 0)
		}
	}
	if rt.prefixes != nil && !prompt.MemoryOnly {
		rt.prefixes.Load(ctx, &request.Prompt)
	}
	matched, err := private.Ask[private.Matched](ctx, rt.core.Pool, request)
	if err != nil {
		return nil, err
	}
	return seqactor.Open(rt.core.Plan, rt.core.Pool, request.Holder, prompt, matched), nil
}

// accept checks a caller's prompt, and returns the runtime's copy.
func (rt *Runtime) accept(prompt messages.Prompt) (messages.Prompt, error) {
	prompt, err := private.AcceptPrompt(prompt)
	return prompt, cmp.Or(err, rt.core.Plan.CheckPrompt(&prompt))
}

// spawn starts a sequence actor and returns the handle that owns it, unless there is an error already.
func (rt *Runtime) spawn(request *private.Spawn, err error) (*Sequence, error) {
	if err != nil {
		return nil, err
	}
	if _, err := private.Await[messages.Done](rt.core.Supervisor.Send(request)); err != nil {
		return nil, err
	}
	s := &Sequence{rt: rt, holder: request.Holder, reused: request.Reused}
	s.cleanup = runtime.AddCleanup(s, func(p private.Peer) { p.Send(&messages.Close{}) }, s.holder.Actor)
	return s, nil
}

// sequenceAt returns a handle that does not own its sequence.
func (rt *Runtime) sequenceAt(pid *actor.PID) *Sequence {
	return &Sequence{rt: rt, holder: rt.core.Sequence(pid)}
}

// Reused returns the number of tokens that the sequence held when it was opened, forked or restored.
func (s *Sequence) Reused() int { return s.reused }

// PID returns the sequence's actor. Keep the handle for as long as you use it.
func (s *Sequence) PID() *actor.PID { return s.holder.Actor.PID }

// Fork returns a sequence with the same tokens. The two share their blocks
// until one of them would overwrite what the other sees.
func (s *Sequence) Fork(ctx context.Context) (*Sequence, error) {
	return s.rt.spawn(ask[private.Spawn](ctx, s, &messages.Fork{}))
}

// Suspend closes an unedited sequence and returns its committed tokens, for Resume. Its blocks
// become evictable, tails first, so it loses no more than others turn out to need.
func (s *Sequence) Suspend(ctx context.Context) (messages.Prompt, error) {
	suspended, err := ask[messages.Suspended](ctx, s, &messages.Suspend{})
	return orZero(suspended).Prompt, err
}

// Close ends the sequence. Its committed tokens stay in the prefix cache until
// their memory is needed. A step that it is in goes on without it. Closing again
// does nothing.
func (s *Sequence) Close() {
	s.cleanup.Stop()
	_, _ = ask[messages.Done](context.Background(), s, &messages.Close{}) // It can only be closed already.
}

func ask[Answer any](ctx context.Context, s *Sequence, request any) (*Answer, error) {
	defer runtime.KeepAlive(s)
	return private.Ask[Answer](ctx, s.holder.Actor, request)
}

// askTokens makes a request whose answer is a number of tokens.
func (s *Sequence) askTokens(ctx context.Context, request any) (int, error) {
	done, err := ask[messages.Done](ctx, s, request)
	return orZero(done).Tokens, err
}
