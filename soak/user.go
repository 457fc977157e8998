package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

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
	*world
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
	exact bool    // exempt from eviction
}

func (s *sequence) String() string {
	return fmt.Sprintf("%s (%d tokens)", s.PID().Id[strings.LastIndex(s.PID().Id, "/")+1:], s.model.Len())
}

// operations lists each as often as it is to be chosen.
var operations = slices.Concat(
	slices.Repeat([]func(*user, *sequence) error{(*user).step}, 18),
	slices.Repeat([]func(*user, *sequence) error{(*user).open, (*user).fork, (*user).remove, (*user).copy}, 2),
	[]func(*user, *sequence) error{
		(*user).open, (*user).truncate, (*user).shift, (*user).divide, (*user).compact, (*user).saveAndRestore,
		(*user).end, (*user).inspect, (*user).meddle, (*user).pin, (*user).suspend, (*user).checkpoint,
	},
)

func (u *user) operate() error {
	if u.chance(60 * len(u.users)) {
		u.turns.Lock()
		defer u.turns.Unlock()
		return u.sweep()
	}
	u.turns.RLock()
	defer u.turns.RUnlock()
	if len(u.sequences) == 0 {
		return u.open(nil)
	}
	s := u.any()
	if len(u.sequences) > maxSequences {
		return u.end(s)
	}
	return operations[u.rng.IntN(len(operations))](u, s)
}

func (u *user) any() *sequence { return u.sequences[u.rng.IntN(len(u.sequences))] }

func (u *user) run(count int) (err error) {
	for i := 0; i < count && err == nil; i++ {
		err = u.operate()
	}
	u.turns.RLock()
	defer u.turns.RUnlock()
	for _, s := range u.sequences {
		s.Close()
	}
	u.sequences = nil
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
		prompt.Tokens = nil
		for _, token := range like.model.Tokens(messages.All()) {
			prompt.Tokens = append(prompt.Tokens, token.ID)
		}
		prompt.Tokens = append(prompt.Tokens, u.tokens(u.rng.IntN(4))...)
	}
	if u.chance(5) {
		prompt.Salt = "tenant"
	}
	if u.chance(5) {
		prompt.Keys = []messages.Key{{From: 3, To: 3 + u.rng.IntN(9), Key: "image"}}
	}
	prompt.Exact = u.evicts() && u.chance(10)
	handle, err := u.rt.Open(u.ctx, prompt)
	if err != nil {
		return err
	}
	s := &sequence{handle, naive.Open(prompt, handle.Reused()), prompt.Tokens[handle.Reused():], prompt.Exact}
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
	twin := &sequence{Sequence: handle, model: s.model, exact: s.exact}
	u.sequences = append(u.sequences, twin)
	u.did("fork", s, twin)
	return nil
}

// end closes a sequence, or kills its actor.
func (u *user) end(s *sequence) error {
	u.sequences = slices.DeleteFunc(u.sequences, func(other *sequence) bool { return other == s })
	if u.chance(4) {
		u.did("kill", s)
		u.config.System.Root.Stop(s.PID())
	} else {
		u.did("close", s)
	}
	s.Close()
	return nil
}
