package actors

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Sequence is a handle on a sequence actor. If it is garbage collected, the
// sequence is closed.
type Sequence struct {
	rt      *Runtime
	actor   peer
	holder  *private.Holder
	reused  int
	cleanup runtime.Cleanup
}

// Open starts a sequence on the longest cached prefix of the prompt. It holds
// the first Reused tokens already; append the rest in steps. At least the last
// token is left, since it must yield logits.
func (rt *Runtime) Open(ctx context.Context, prompt messages.Prompt) (*Sequence, error) {
	return rt.open(ctx, &messages.Open{Prompt: prompt})
}

func (rt *Runtime) open(ctx context.Context, m *messages.Open) (*Sequence, error) {
	if rt.disk != nil && !m.Prompt.MemoryOnly && checkPrompt(m.Prompt) == nil {
		rt.disk.load(ctx, private.Matchable(m, rt.plan.ComputesEnds()))
	}
	opened, err := call[messages.Opened](ctx, rt.self, m)
	if err != nil {
		return nil, err
	}
	return rt.handleFor(opened), nil
}

func (rt *Runtime) handleFor(opened *messages.Opened) *Sequence {
	s := rt.sequenceAt(opened.Sequence)
	s.reused = opened.Reused
	s.cleanup = runtime.AddCleanup(s, func(p peer) { p.send(&messages.Close{}) }, s.actor)
	return s
}

// sequenceAt returns a handle that does not own its sequence. Unless the PID is
// a living sequence of this runtime, the handle is closed.
func (rt *Runtime) sequenceAt(pid *actor.PID) *Sequence {
	if known, ok := rt.sequences.Load(pid.GetId()); ok {
		return new(*known.(*Sequence))
	}
	return &Sequence{rt: rt, actor: peer{root: rt.self.root, pid: pid, gone: longGone, name: "sequence"}}
}

// allSequences returns handles that do not own them, the oldest first.
func (rt *Runtime) allSequences() (all []*Sequence) {
	for _, s := range rt.sequences.Range {
		all = append(all, s.(*Sequence))
	}
	slices.SortFunc(all, func(a, b *Sequence) int { return a.holder.Number - b.holder.Number })
	return all
}

// askAll sends to every sequence before it waits for any. The answer of one that
// has ended is nil; err is the first other refusal.
func askAll[Answer any](sequences []*Sequence, request any) (answers []*Answer, err error) {
	pending := make([]<-chan any, len(sequences))
	for i, s := range sequences {
		pending[i] = s.actor.send(request)
	}
	for i, s := range sequences {
		answer, refusal := await[Answer](s.actor, pending[i])
		if answers = append(answers, answer); err == nil && !errors.Is(refusal, messages.ErrClosed) {
			err = refusal
		}
	}
	return answers, err
}

var longGone = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Reused returns the number of tokens that the sequence held when it was opened, forked or restored.
func (s *Sequence) Reused() int { return s.reused }

// PID returns the sequence's actor. Keep the handle for as long as you use it.
func (s *Sequence) PID() *actor.PID { return s.actor.pid }

// Fork returns a sequence with the same tokens. The two share their blocks
// until one of them would overwrite what the other sees.
func (s *Sequence) Fork(ctx context.Context) (*Sequence, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	defer runtime.KeepAlive(s)
	pending := s.actor.send(&messages.Fork{})
	opened, err := await[messages.Opened](s.actor, pending)
	if err != nil && isClosed(s.actor.gone) {
		// The parent may have ended just after it asked the runtime for the twin.
		// Once the runtime has worked off its queue, the answer is in or never comes.
		_, _ = await[messages.Stats](s.rt.self, s.rt.self.send(&messages.GetStats{}))
		opened, err = await[messages.Opened](s.actor, pending)
	}
	if err != nil {
		return nil, err
	}
	return s.rt.handleFor(opened), nil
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
	return call[Answer](ctx, s.actor, request)
}
