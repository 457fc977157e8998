package seqactor

import (
	"fmt"
	"slices"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

var errInStep = fmt.Errorf("the sequence is %w: it is in a step", messages.ErrBusy)

// sequence is the actor's state. It is single-threaded, and leaves what it has
// to tell the pool in its outbox.
type sequence struct {
	plan   *kind.Plan
	holder *messages.Holder
	outbox []any

	tokens []int32
	tables []messages.Table // by group; a step reads them, so they stand still while busy
	busy   bool

	promptLength int
	published    int // tokens that the prefix index knows of
	// private is the index from which nobody else sees the slots of its blocks.
	// Writing below it needs the pool's leave.
	private int
}

// resume starts the sequence on blocks that others see too.
func (s *sequence) resume(tokens []int32, tables []messages.Table, published int) {
	s.tokens, s.tables, s.published = tokens, tables, published
	s.private = s.plan.Blocks(len(tokens)) * s.plan.BlockSize
}

func (s *sequence) prepare(tokens int) (*messages.Prepared, error) {
	if s.busy {
		return nil, errInStep
	}
	s.busy = true
	length := len(s.tokens)
	prepared := &messages.Prepared{Length: length, Tables: s.tables}
	for g, table := range s.tables {
		_, end := s.plan.Groups[g].Needs(length + tokens)
		need := messages.Need{Blocks: end - len(table.IDs)}
		if length < s.private {
			need.Tail, need.Slot = table.IDs[len(table.IDs)-1], length%s.plan.BlockSize
		}
		if need != (messages.Need{}) {
			if prepared.Needs == nil {
				prepared.Needs = make([]messages.Need, len(s.tables))
			}
			prepared.Needs[g] = need
		}
	}
	return prepared, nil
}

// settle ends a step. It takes the granted blocks that the new tokens reached
// and returns the rest.
func (s *sequence) settle(m *messages.Settle) {
	s.busy = false
	before := len(s.tokens)
	var unused []messages.BlockID
	if len(m.Tokens) == 0 {
		for _, grant := range m.Grants {
			unused = append(unused, grant.IDs...)
		}
		s.giveBack(unused)
		return
	}

	s.tokens, s.private = append(s.tokens, m.Tokens...), min(s.private, before)
	for g, grant := range m.Grants {
		table := &s.tables[g]
		if grant.Copied {
			unused = append(unused, cut(table, len(table.IDs)-1)...)
		}
		table.IDs, table.Memory = append(table.IDs, grant.IDs...), append(table.Memory, grant.Memory...)
	}
	unused = append(unused, s.trim()...)

	s.publish(max(len(s.tokens)/s.plan.BlockSize*s.plan.BlockSize, s.promptEnd()))
	s.giveBack(unused)
}

// promptEnd returns the prompt's length once the sequence has reached it.
func (s *sequence) promptEnd() int {
	if len(s.tokens) < s.promptLength {
		return 0
	}
	return s.promptLength
}

func (s *sequence) truncate(length int) error {
	if s.busy {
		return errInStep
	}
	if length < 0 || length > len(s.tokens) {
		return fmt.Errorf("cannot truncate a sequence of %d tokens to %d", len(s.tokens), length)
	}
	s.tokens, s.published = s.tokens[:length], min(s.published, length)
	s.private = min(s.private, s.plan.Blocks(length)*s.plan.BlockSize)
	s.giveBack(s.trim())
	return nil
}

// fork returns a twin on the same blocks. The right to append to the last of
// them stays with the parent.
func (s *sequence) fork() (*sequence, error) {
	if s.busy {
		return nil, errInStep
	}
	tables := make([]messages.Table, len(s.tables))
	for g, table := range s.tables {
		tables[g] = messages.Table{IDs: slices.Clone(table.IDs), Memory: slices.Clone(table.Memory)}
	}
	twin := &sequence{plan: s.plan, holder: messages.NewHolder(), promptLength: s.promptLength}
	twin.resume(slices.Clone(s.tokens), tables, s.published)

	s.private = max(s.private, len(s.tokens))
	s.tell(&messages.Share{From: s.holder, To: twin.holder, Length: len(s.tokens), Tables: s.blockIDs(0, len(s.tokens))})
	return twin, nil
}

// publish offers the first tokens to the prefix cache.
func (s *sequence) publish(tokens int) {
	if !s.plan.PrefixCache || tokens <= s.published {
		return
	}
	first := s.published / s.plan.BlockSize
	s.tell(&messages.Publish{
		Holder: s.holder, First: first,
		Tokens: slices.Clone(s.tokens[first*s.plan.BlockSize : tokens]), Tables: s.blockIDs(first, tokens),
	})
	s.published, s.private = tokens, max(s.private, tokens)
}

// blockIDs copies each table from a place on, as far as the first tokens reach.
func (s *sequence) blockIDs(first, tokens int) [][]messages.BlockID {
	ids := make([][]messages.BlockID, len(s.tables))
	for g, table := range s.tables {
		ids[g] = slices.Clone(table.IDs[first:s.plan.Blocks(tokens)])
	}
	return ids
}

// trim removes the blocks that the tokens do not reach, and returns them.
func (s *sequence) trim() (removed []messages.BlockID) {
	for g := range s.tables {
		_, end := s.plan.Groups[g].Needs(len(s.tokens))
		removed = append(removed, cut(&s.tables[g], end)...)
	}
	return removed
}

// cut shortens a table and returns the blocks removed, valid until it grows again.
func cut(t *messages.Table, length int) []messages.BlockID {
	removed := t.IDs[length:]
	t.IDs, t.Memory = t.IDs[:length], t.Memory[:length]
	return removed
}

func (s *sequence) giveBack(blocks []messages.BlockID) {
	if len(blocks) > 0 {
		s.tell(&messages.Return{Holder: s.holder, Blocks: blocks})
	}
}

func (s *sequence) tell(message any) { s.outbox = append(s.outbox, message) }
