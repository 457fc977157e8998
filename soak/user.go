package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

const (
	maxSequences = 4 // of one user
	historyShown = 25
)

// user is one goroutine with a few sequences. Users meet in the pool and its
// prefix cache, since their prompts are much alike.
type user struct {
	ctx       context.Context
	rt        *actors.Runtime
	system    *actor.ActorSystem
	rng       *rand.Rand
	sequences []*sequence
	history   []string
	report    Report
}

// sequence is a handle, and what it should hold.
type sequence struct {
	*actors.Sequence
	model *naive.Sequence
	todo  []int32 // the rest of its prompt
}

func (s *sequence) String() string {
	return fmt.Sprintf("%s (%d tokens)", s.PID().Id[strings.LastIndex(s.PID().Id, "/")+1:], s.model.Len())
}

// operations lists each as often as it is to be chosen.
var operations = slices.Concat(
	slices.Repeat([]func(*user, *sequence) error{(*user).step}, 10),
	[]func(*user, *sequence) error{(*user).open, (*user).open, (*user).fork, (*user).fork, (*user).truncate, (*user).end, (*user).inspect},
)

func (u *user) run(count int) (err error) {
	for i := 0; i < count && err == nil; i++ {
		if len(u.sequences) == 0 {
			err = u.open(nil)
		} else if s := u.sequences[u.rng.IntN(len(u.sequences))]; len(u.sequences) > maxSequences {
			err = u.end(s)
		} else {
			err = operations[u.rng.IntN(len(operations))](u, s)
		}
	}
	for _, s := range u.sequences {
		s.Close()
	}
	if err != nil {
		return fmt.Errorf("%w, after:\n%s", err, strings.Join(u.history, "\n"))
	}
	return nil
}

func (u *user) did(name string, details ...any) {
	u.report[name]++
	u.history = append(u.history[max(len(u.history)-historyShown, 0):], fmt.Sprintf("  %s %v", name, details))
}

func (u *user) chance(oneIn int) bool { return u.rng.IntN(oneIn) == 0 }

// tokens are mostly 0, so that sequences often agree and diverge anywhere.
func (u *user) tokens(n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		if u.chance(12) {
			tokens[i] = 1 + u.rng.Int32N(2)
		}
	}
	return tokens
}

func (u *user) open(like *sequence) error {
	prompt := messages.Prompt{Tokens: u.tokens(u.rng.IntN(40))}
	if like != nil && u.chance(2) {
		prompt.Tokens = append(like.model.IDs(), u.tokens(u.rng.IntN(4))...)
	}
	if u.chance(5) {
		prompt.Salt = "tenant"
	}
	if u.chance(5) {
		prompt.Keys = []messages.Key{{From: 3, To: 3 + u.rng.IntN(9), Key: "image"}}
	}
	handle, err := u.rt.Open(u.ctx, prompt)
	if err != nil {
		return err
	}
	s := &sequence{handle, naive.Open(prompt, handle.Reused()), prompt.Tokens[handle.Reused():]}
	u.sequences = append(u.sequences, s)
	u.did("open", s, prompt)
	u.report["reused"] += handle.Reused()
	return nil
}

func (u *user) fork(s *sequence) error {
	handle, err := s.Fork(u.ctx)
	if err != nil {
		return err
	}
	twin := &sequence{Sequence: handle, model: s.model}
	u.sequences = append(u.sequences, twin)
	u.did("fork", s, twin)
	return nil
}

func (u *user) truncate(s *sequence) error {
	length := max(s.model.Len()-u.rng.IntN(12), 0)
	u.did("truncate", s, length)
	s.model, s.todo = s.model.First(length), nil
	_, err := s.Truncate(u.ctx, length)
	return err
}

// end closes a sequence, or kills its actor.
func (u *user) end(s *sequence) error {
	u.sequences = slices.DeleteFunc(u.sequences, func(other *sequence) bool { return other == s })
	if u.chance(4) {
		u.did("kill", s)
		u.system.Root.Stop(s.PID())
	} else {
		u.did("close", s)
	}
	s.Close()
	return nil
}

func (u *user) inspect(s *sequence) error {
	u.did("inspect", s)
	length, err := s.Len(u.ctx)
	if err != nil {
		return err
	}
	if length != s.model.Len() {
		return fmt.Errorf("%v says that it has %d", s, length)
	}
	_, err = balancedStats(u.ctx, u.rt)
	return err
}
