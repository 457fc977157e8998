package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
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
	*world
	ctx       context.Context // of the current operation
	cancel    func()
	rng       *rand.Rand
	sequences []*sequence
	history   []string
	events    map[string]int
}

// sequence is a handle, and what it should hold.
type sequence struct {
	*actors.Sequence
	model   *naive.Sequence
	todo    []int32 // the rest of its prompt
	awaited int     // tokens that count as its prompt's, whichever come
	exact   bool    // exempt from the lossy features
	placed  bool    // it was given positions
	edited  bool    // in a way that may change the rounding
}

func (s *sequence) String() string {
	return fmt.Sprintf("%s (%d tokens)", s.PID().Id[strings.LastIndex(s.PID().Id, "/")+1:], s.model.Len())
}

// userFault is a fault and a user's last operations before it.
type userFault struct {
	error
	history []string
}

func (f *userFault) Unwrap() error { return f.error }
func (f *userFault) Error() string {
	return fmt.Sprintf("%v, after:\n%s", f.error, strings.Join(f.history, "\n"))
}

// operations lists each as often as it is to be chosen.
var operations = slices.Concat(
	slices.Repeat([]func(*user, *sequence) error{(*user).step}, 22),
	slices.Repeat([]func(*user, *sequence) error{(*user).open, (*user).fork, (*user).remove, (*user).copy, (*user).truncate}, 2),
	[]func(*user, *sequence) error{
		(*user).open, (*user).shift, (*user).divide, (*user).compact, (*user).saveAndRestore, (*user).end,
		(*user).inspect, (*user).meddle, (*user).pin, (*user).suspend, (*user).checkpoint, (*user).visit,
		(*user).abandon, (*user).abandonStep, (*user).spoil,
	},
)

func (u *user) run(ctx context.Context) (err error) {
	u.ctx = ctx
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
		if err != nil {
			err = &userFault{err, u.history}
		}
	}()
	for i := 0; i < u.soak.operations && err == nil; i++ {
		err = u.operate()
		u.soak.done.Add(1)
	}
	u.turns.RLock()
	defer u.turns.RUnlock()
	if err = u.unlessRuined(err); err == nil && u.struck.Load() {
		err = u.callLate()
	}
	for _, s := range u.sequences {
		s.Close()
	}
	u.sequences = nil
	return err
}

func (u *user) operate() error {
	if u.chance(max(60, 10*len(u.users))) {
		u.turns.Lock()
		defer u.turns.Unlock()
		if err := u.sweep(); err != nil || len(u.users) == 1 && !u.chance(8) {
			return err
		}
		return u.interruptMoves()
	}
	u.turns.RLock()
	defer u.turns.RUnlock()
	return u.cancellably(u.cancelAtRandom, func() error {
		switch {
		case len(u.sequences) == 0:
			return u.open(nil)
		case len(u.sequences) > maxSequences:
			return u.end(u.any())
		}
		return operations[u.rng.IntN(len(operations))](u, u.any())
	})
}

func (u *user) any() *sequence { return u.sequences[u.rng.IntN(len(u.sequences))] }

// forget takes a sequence off the list, and reports whether it was there.
func (u *user) forget(s *sequence) bool {
	at := slices.Index(u.sequences, s)
	if at >= 0 {
		u.sequences = slices.Delete(u.sequences, at, at+1)
	}
	return at >= 0
}

func (u *user) did(name string, details ...any) {
	u.events[name]++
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

// prompt returns a new one, or one that goes on from a sequence.
func (u *user) prompt(like *sequence) messages.Prompt {
	prompt := messages.Prompt{Tokens: u.tokens(u.rng.IntN(40))}
	if like != nil && u.chance(2) {
		prompt.Tokens = nil
		for _, token := range like.model.Tokens(messages.All()) {
			prompt.Tokens = append(prompt.Tokens, token.ID)
		}
		prompt.Tokens = append(prompt.Tokens, u.tokens(u.rng.IntN(4))...)
	} else if len(u.users) >= 100 && u.chance(60) { // Attention splits and shares only whole segments.
		prompt.Tokens = append(make([]int32, asm.Segment), prompt.Tokens...)
	}
	if u.chance(5) {
		prompt.Salt = "tenant"
	}
	if u.chance(5) {
		prompt.Keys = []messages.Key{{From: 3, To: 3 + u.rng.IntN(9), Key: "image"}}
		if prompt.Keys[0].To > 10 {
			prompt.Keys[0].To = messages.End
		}
	}
	prompt.Exact = u.lossy() && u.chance(10)
	return prompt
}

func (u *user) open(like *sequence) error {
	prompt := u.prompt(like)
	handle, err := u.rt.Open(u.ctx, prompt)
	if err != nil {
		return err
	}
	u.did("open", u.opened(handle, prompt), prompt)
	if handle.Reused() > 0 {
		u.events["reused"]++
		if u.config.NoPrefixCache {
			return errors.New("tokens were reused without a prefix cache")
		}
	}
	return nil
}

func (u *user) opened(handle *actors.Sequence, prompt messages.Prompt) *sequence {
	todo := prompt.Tokens[handle.Reused():]
	return u.adopt(handle, &sequence{model: naive.Open(prompt, handle.Reused()), exact: prompt.Exact, awaited: len(todo) + prompt.Remaining}, todo...)
}

// adopt adds a sequence that should hold what another does.
func (u *user) adopt(handle *actors.Sequence, like *sequence, todo ...int32) *sequence {
	s := *like
	s.Sequence, s.todo = handle, todo
	u.sequences = append(u.sequences, &s)
	return &s
}

func (u *user) fork(s *sequence) error {
	handle, err := s.Fork(u.ctx)
	if err == nil {
		u.did("fork", s, u.adopt(handle, s))
	}
	return err
}
