package demo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

const (
	maxCrowd         = 26 // sequences, named A to Z
	maxCrowdTokens   = 1024
	preemptionsShown = 4
)

// member is one sequence of a crowd. Its prompt holds all its tokens, and it computes one in each step.
type member struct {
	prompt   messages.Prompt
	sequence *actors.Sequence // nil while it waits
	computed int
}

// crowd is the crowd command's minimal scheduler. All sequences run until memory is short; then the
// newest is preempted, and waits until another has finished.
type crowd struct {
	*session
	members []*member // unfinished, the oldest first
	running int       // how many of the first members run
	log     strings.Builder

	steps, preemptions, recomputed int
}

func (s *session) crowd(a arguments) (any, error) {
	if a.count < 1 || a.count > maxCrowd || a.number < 1 || a.number > maxCrowdTokens {
		return nil, fmt.Errorf("a crowd is 1 to %d sequences of 1 to %d tokens", maxCrowd, maxCrowdTokens)
	}
	c := &crowd{session: s, running: a.count}
	for i := range a.count {
		name := string(rune('A' + i))
		prompt := messages.Prompt{Tokens: countUp(int32(0), a.number), Salt: "crowd " + name, Label: name}
		c.members = append(c.members, &member{prompt: prompt})
	}
	for len(c.members) > 0 {
		if err := c.advance(); err != nil {
			for _, m := range c.members {
				m.leave()
			}
			return nil, err
		}
	}
	return fmt.Sprintf("%sall %d finished in %d steps, with %d preemptions and %d tokens computed again",
		&c.log, a.count, c.steps, c.preemptions, c.recomputed), nil
}

func (c *crowd) advance() (err error) {
	var batch []actors.Input
	for _, m := range c.members[:c.running] {
		if m.sequence == nil {
			prompt := m.prompt
			prompt.Tokens = prompt.Tokens[:m.computed]
			m.sequence, err = c.runtime.Resume(c.ctx, prompt)
			if err != nil {
				return err
			}
			c.recomputed += m.computed - m.sequence.Reused()
			m.computed = m.sequence.Reused()
		}
		batch = append(batch, actors.Input{Sequence: m.sequence, Tokens: m.prompt.Tokens[m.computed:][:1]})
	}

	if err := c.stepKeeping(batch, nil); errors.As(err, new(*messages.ShortageError)) && c.running > 1 {
		return c.preempt()
	} else if err != nil {
		return err
	}
	c.steps++
	for _, m := range c.members[:c.running] {
		m.computed++
		if m.computed == len(m.prompt.Tokens) {
			m.leave()
		}
	}
	c.members = slices.DeleteFunc(c.members, func(m *member) bool { return m.computed == len(m.prompt.Tokens) })
	c.running = min(c.running, len(c.members))
	return nil
}

func (c *crowd) preempt() error {
	c.running--
	newest := c.members[c.running]
	newest.leave()
	c.preemptions++
	if c.preemptions > preemptionsShown {
		return nil
	}
	dump, err := c.runtime.Dump(c.ctx)
	if err == nil {
		blocks, _, _ := strings.Cut(dump.Map(), "\n")
		fmt.Fprintf(&c.log, "step %d is short: %s waits at %d tokens %s\n",
			c.steps+1, newest.prompt.Label, newest.computed, strings.TrimPrefix(blocks, "     0"))
	}
	return err
}

func (m *member) leave() {
	if m.sequence != nil {
		m.sequence.Close()
	}
	m.sequence = nil
}
