package soak

import (
	"context"
	"io"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// handle reaches a sequence. It is an *actors.Sequence or a *messageSequence.
type handle interface {
	PID() *actor.PID
	Reused() int
	Len(ctx context.Context) (int, error)
	Count(ctx context.Context, from, to int) (int, error)
	Tokens(ctx context.Context, from, to int) ([]messages.Token, error)
	Describe(ctx context.Context) (messages.Description, error)
	Room(ctx context.Context) (int, error)
	AwaitIdle(ctx context.Context) error
	SetLabel(ctx context.Context, label string) error
	Truncate(ctx context.Context, length int) (int, error)
	Remove(ctx context.Context, from, to int) (int, error)
	Shift(ctx context.Context, from, to, delta int) (int, error)
	Divide(ctx context.Context, from, to, divisor int) (int, error)
	Compact(ctx context.Context) (int, error)
	Checkpoint(ctx context.Context) error
	Save(ctx context.Context, w io.Writer, identity string) error
	Suspend(ctx context.Context) (messages.Prompt, error)
	Close()
}

// messageSequence is a sequence that a user's proxy has opened, and that is used only by messages.
type messageSequence struct {
	proxy   *proxy
	runtime *actor.PID
	pid     *actor.PID
	reused  int
}

// direct returns the runtime's own handle, or nil for a sequence that was opened by message.
func (s *sequence) direct() *actors.Sequence {
	direct, _ := s.handle.(*actors.Sequence)
	return direct
}

// byMessage reports whether to make a call by message: one time in six, or if a sequence has no handle.
func (u *user) byMessage(sequences ...*sequence) bool {
	return slices.ContainsFunc(sequences, func(s *sequence) bool { return s.direct() == nil }) || u.chance(6)
}

// openByMessage sends a request whose answer is Opened.
func (u *user) openByMessage(to *actor.PID, request any) (handle, error) {
	opened, err := ask[messages.Opened](u.ctx, u.proxy, to, request)
	if err != nil {
		return nil, err
	}
	u.events["opened by message"]++
	return &messageSequence{proxy: u.proxy, runtime: u.rt.PID(), pid: opened.Sequence, reused: opened.Reused}, nil
}

// askRuntime sends a request whose answer is Done, and returns its tokens.
func (u *user) askRuntime(ctx context.Context, request any) (int, error) {
	return askTokens(ctx, u.proxy, u.rt.PID(), request)
}

func askTokens(ctx context.Context, p *proxy, to *actor.PID, request any) (int, error) {
	done, err := ask[messages.Done](ctx, p, to, request)
	return done.Tokens, err
}

func (s *messageSequence) PID() *actor.PID { return s.pid }
func (s *messageSequence) Reused() int     { return s.reused }

func (s *messageSequence) Len(ctx context.Context) (int, error) { return s.Count(ctx, 0, messages.End) }

func (s *messageSequence) Count(ctx context.Context, from, to int) (int, error) {
	return askTokens(ctx, s.proxy, s.pid, &messages.Count{Range: messages.Range{From: from, To: to}})
}

func (s *messageSequence) Tokens(ctx context.Context, from, to int) ([]messages.Token, error) {
	request := &messages.ListTokens{Range: messages.Range{From: from, To: to}}
	list, err := ask[messages.Tokens](ctx, s.proxy, s.pid, request)
	return list.Tokens, err
}

func (s *messageSequence) Describe(ctx context.Context) (messages.Description, error) {
	return ask[messages.Description](ctx, s.proxy, s.pid, &messages.Describe{})
}

func (s *messageSequence) Room(ctx context.Context) (int, error) {
	return askTokens(ctx, s.proxy, s.runtime, &messages.GetRoom{Sequence: s.pid})
}

func (s *messageSequence) AwaitIdle(ctx context.Context) error {
	return errorOf(askTokens(ctx, s.proxy, s.pid, &messages.AwaitIdle{}))
}

func (s *messageSequence) SetLabel(ctx context.Context, label string) error {
	return errorOf(askTokens(ctx, s.proxy, s.pid, &messages.Relabel{Label: label}))
}

func (s *messageSequence) Truncate(ctx context.Context, length int) (int, error) {
	return askTokens(ctx, s.proxy, s.pid, &messages.Truncate{Length: length})
}

func (s *messageSequence) Remove(ctx context.Context, from, to int) (int, error) {
	return askTokens(ctx, s.proxy, s.pid, &messages.Remove{Range: messages.Range{From: from, To: to}})
}

func (s *messageSequence) Shift(ctx context.Context, from, to, delta int) (int, error) {
	return askTokens(ctx, s.proxy, s.pid, &messages.Shift{Range: messages.Range{From: from, To: to}, Delta: delta})
}

func (s *messageSequence) Divide(ctx context.Context, from, to, divisor int) (int, error) {
	request := &messages.Divide{Range: messages.Range{From: from, To: to}, Divisor: divisor}
	return askTokens(ctx, s.proxy, s.pid, request)
}

func (s *messageSequence) Compact(ctx context.Context) (int, error) {
	return askTokens(ctx, s.proxy, s.runtime, &messages.Compact{Sequence: s.pid})
}

func (s *messageSequence) Checkpoint(ctx context.Context) error {
	return errorOf(askTokens(ctx, s.proxy, s.pid, &messages.Checkpoint{}))
}

func (s *messageSequence) Save(ctx context.Context, w io.Writer, identity string) error {
	return errorOf(askTokens(ctx, s.proxy, s.runtime, &messages.Save{Sequence: s.pid, Writer: w, Identity: identity}))
}

func (s *messageSequence) Suspend(ctx context.Context) (messages.Prompt, error) {
	suspended, err := ask[messages.Suspended](ctx, s.proxy, s.pid, &messages.Suspend{})
	return suspended.Prompt, err
}

func (s *messageSequence) Close() {
	_, _ = askTokens(context.Background(), s.proxy, s.pid, &messages.Close{}) // It may have ended already.
}
