package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"runtime/debug"
	"slices"
	"strings"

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
	proxy     *proxy // owns the sequences and pins that the user asks for by message
	sequences []*sequence
	saved     []byte // the file of its last Save
	// retained holds references to what the runtime must release by itself. Otherwise the garbage collector
	// would release it, and hide a leak.
	retained []any
	history  []string
	events   map[string]int
}

// sequence is a handle, with the naive model of what it should hold.
type sequence struct {
	handle
	model      *naive.Sequence
	todo       []int32 // the prompt's tokens that are not yet computed
	promptLeft int     // how many more tokens the runtime counts as prefill, even after an edit has cleared todo
	exact      bool    // exempt from the lossy features
	positioned bool    // a step has given it explicit positions
	axes       int     // of its prompt's grids
	edited     bool    // an edit may have changed its outputs' rounding
}

func (s *sequence) String() string {
	return fmt.Sprintf("%s (%d tokens)", path.Base(s.PID().Id), s.model.Len())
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

// operation is something that a user does with one of its sequences.
type operation = func(*user, *sequence) error

// operations is the list to draw from. An operation is repeated by its weight.
var operations = slices.Concat(
	slices.Repeat([]operation{(*user).step}, 24),
	slices.Repeat([]operation{(*user).open, (*user).fork, (*user).remove, (*user).copy, (*user).truncate}, 2),
	[]operation{
		(*user).open, (*user).shift, (*user).divide, (*user).compact, (*user).saveAndRestore, (*user).end,
		(*user).inspect, (*user).maintain, (*user).measure, (*user).pin, (*user).suspend, (*user).checkpoint,
		(*user).abandon, (*user).abandonStep, (*user).loseOwner, (*user).dropAnswer, (*user).damageFolder,
		(*user).promptWithImages, (*user).draftTree, (*user).crossAttend,
	},
)

func (u *user) run(ctx context.Context) (err error) {
	u.ctx = ctx
	u.proxy = u.newProxy()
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
	u.exclusive.RLock()
	defer u.exclusive.RUnlock()
	err = u.unlessDisaster(err)
	if err == nil && u.disasterBegun.Load() {
		err = u.callLate()
	}
	for _, s := range u.sequences {
		if s.direct() != nil {
			s.Close()
		} else { // It ends with the proxy.
			u.retained = append(u.retained, s)
		}
	}
	u.sequences = nil
	u.proxy.stop()
	return err
}

// operate does one random operation. Now and then that is a sweep, for which all other users pause.
func (u *user) operate() error {
	if u.chance(max(60, 10*len(u.users))) {
		u.exclusive.Lock()
		defer u.exclusive.Unlock()
		if err := u.sweep(); err != nil || len(u.users) == 1 && !u.chance(8) {
			return err
		}
		return u.interruptCompaction()
	}
	u.exclusive.RLock()
	defer u.exclusive.RUnlock()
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

// forget takes a sequence off the user's list.
func (u *user) forget(s *sequence) {
	u.sequences = slices.DeleteFunc(u.sequences, func(other *sequence) bool { return other == s })
}

// did counts an event, and adds it to the user's history.
func (u *user) did(name string, details ...any) {
	u.events[name]++
	u.history = u.history[max(len(u.history)-historyShown+1, 0):]
	u.history = append(u.history, fmt.Sprintf("  %s %v", name, details))
}

func (u *user) chance(oneIn int) bool { return u.rng.IntN(oneIn) == 0 }

// tokens returns n token ids. Most are 0, so that sequences often agree and diverge anywhere.
func (u *user) tokens(n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		if u.chance(12) {
			tokens[i] = 1 + u.rng.Int32N(2)
		}
	}
	return tokens
}

// prompt returns a random prompt. Half the time it starts with the tokens of like, if that is not nil.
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
	h, err := u.openPrompt(&messages.Open{Prompt: prompt})
	if err != nil {
		return err
	}
	u.did("open", u.opened(h, prompt), prompt)
	switch {
	case h.Reused() == 0:
		return nil
	case u.config.NoPrefixCache:
		return errors.New("tokens were reused without a prefix cache")
	case !u.resumable(h.Reused()):
		return fmt.Errorf("%d tokens were reused, where a layer's kind cannot resume", h.Reused())
	}
	u.events["reused"]++
	return nil
}

func (u *user) openPrompt(m *messages.Open) (handle, error) {
	switch {
	case u.byMessage():
		return u.openByMessage(u.rt.PID(), m)
	case m.Resume:
		return u.rt.Resume(u.ctx, m.Prompt)
	}
	return u.rt.Open(u.ctx, m.Prompt)
}

// opened gives the user a sequence that was just opened on a prompt.
func (u *user) opened(h handle, prompt messages.Prompt) *sequence {
	todo := prompt.Tokens[h.Reused():]
	s := &sequence{
		model:      naive.Open(prompt, h.Reused()),
		exact:      prompt.Exact,
		promptLeft: len(todo) + prompt.Remaining,
	}
	if len(prompt.Grids) > 0 {
		s.axes = len(prompt.Grids[0].Offsets)
	}
	return u.adopt(h, s, todo...)
}

// adopt gives the user a new sequence, which should hold the same tokens as like.
func (u *user) adopt(h handle, like *sequence, todo ...int32) *sequence {
	s := *like
	s.handle = h
	s.todo = todo
	u.sequences = append(u.sequences, &s)
	return &s
}

func (u *user) fork(s *sequence) error {
	h, err := u.forkOf(s)
	if err != nil {
		return err
	}
	u.did("fork", s, u.adopt(h, s))
	if h.Reused() != s.model.Len() {
		return fmt.Errorf("a fork of %v has %d tokens", s, h.Reused())
	}
	return nil
}

func (u *user) forkOf(s *sequence) (handle, error) {
	if u.byMessage(s) {
		return u.openByMessage(s.PID(), &messages.Fork{})
	}
	return s.direct().Fork(u.ctx)
}
