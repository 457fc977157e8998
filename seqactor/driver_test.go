package seqactor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const blockSize = 4

// TestSequenceAgreesWithANaiveModel plays steps, edits, forks, compaction and eviction on a few
// sequences. After every operation each must have the model's tokens and hold only its own blocks. A
// step must attend the right keys, and only what a cold prefill would give may be published.
func TestSequenceAgreesWithANaiveModel(t *testing.T) {
	const seeds, operations = 25, 300
	full := messages.Layer{Heads: 1, KeyDim: 2, RoPE: &messages.RoPE{}}
	window := messages.Layer{Heads: 1, KeyDim: 2, RoPE: &messages.RoPE{}, Window: 7}
	state := messages.Layer{State: []messages.Tensor{{Shape: []int{1}}}}
	for name, c := range map[string]struct {
		layers   []messages.Layer
		eviction eviction.Config
	}{
		"full":            {layers: []messages.Layer{full}},
		"full and window": {layers: []messages.Layer{full, window}},
		"full and state":  {layers: []messages.Layer{full, state}},
		"eviction":        {[]messages.Layer{full, window}, eviction.Config{Policy: eviction.FIFO{}}},
	} {
		settings := layout.Plan{BlockSize: blockSize, PrefixCache: true, Interval: 2 * blockSize, Eviction: c.eviction}
		plan, err := layout.Arrange(settings, c.layers)
		require.NoError(t, err)
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprintf("%s/%d", name, seed), func(t *testing.T) {
				d := &driver{t: t, plan: plan, random: rand.New(rand.NewPCG(seed, 0))}
				d.pool = &fakePool{t: t, holds: map[*private.Holder][]private.BlockID{}}
				for range operations {
					d.operate()
					for _, s := range d.sequences {
						d.compare(s)
					}
				}
			})
		}
	}
}

// driver does each operation to both a sequence and its model, in the roles of a step and of reclaiming.
type driver struct {
	t         *testing.T
	plan      *layout.Plan
	random    *rand.Rand
	pool      *fakePool
	sequences []*tracked
	lastID    int32
}

// tracked is a sequence and what it should hold.
type tracked struct {
	*sequence
	model model
}

func (d *driver) operate() {
	const mostSequences = 4
	if len(d.sequences) < 2 {
		d.open()
		return
	}
	s := d.sequences[d.random.IntN(len(d.sequences))]
	r := messages.Range{From: d.random.IntN(s.model.nextPosition() + 1), To: messages.End}
	if d.random.IntN(2) == 0 {
		r.To = r.From + d.random.IntN(9)
	}
	switch n := d.random.IntN(100); {
	case n < 48:
		d.step(s)
	case n < 55:
		d.dropLast(s, d.random.IntN(7))
	case n < 62:
		d.edit(s, &messages.Remove{Range: r}, s.model.without(r), len(s.model.within(r)))
	case n < 67:
		delta := d.random.IntN(13) - 6
		shifted := s.model.moved(r, func(position int) int { return position + delta })
		d.edit(s, &messages.Shift{Range: r, Delta: delta}, shifted, len(s.model.within(r)))
	case n < 69:
		divided := s.model.moved(r, func(position int) int { return position / 2 })
		d.edit(s, &messages.Divide{Range: r, Divisor: 2}, divided, len(s.model.within(r)))
	case n < 76:
		d.copyRange(s, d.sequences[d.random.IntN(len(d.sequences))], r)
	case n < 82:
		d.compact(s)
	case n < 85:
		d.evict(s)
	case n < 89:
		s.checkpointAsBranch()
	case n < 94 && len(d.sequences) < mostSequences:
		child, err := s.fork()
		require.NoError(d.t, err)
		d.sequences = append(d.sequences, &tracked{child, s.model})
		d.dropLast(s, d.random.IntN(3)) // The parent's next token may then fall on a slot that the child reads.
	default:
		s.publishAtClose()
		d.flush(s)
		delete(d.pool.holds, s.holder)
		d.sequences = slices.DeleteFunc(d.sequences, func(other *tracked) bool { return other == s })
	}
	d.flush(s)
}

func (d *driver) open() {
	prompt := messages.Prompt{Tokens: make([]int32, d.random.IntN(12))}
	nothing := &private.Matched{Tables: make([]private.Table, len(d.plan.Groups))}
	d.sequences = append(d.sequences, &tracked{sequence: opened(d.plan, private.NewHolder(), prompt, nothing)})
}

// flush hands the outbox to the pool, and checks what is published.
func (d *driver) flush(s *tracked) {
	exact := s.model[:s.model.exactLength()]
	requireExact := func(logical int, tokens []int32) (length int) {
		length = logical*blockSize + len(tokens)
		require.LessOrEqual(d.t, length, len(exact), "tokens are published that a cold prefill would not give")
		require.Equal(d.t, exact[logical*blockSize:length].ids(), tokens)
		return length
	}
	for _, message := range s.outbox {
		switch m := message.(type) {
		case *private.Publish:
			requireExact(m.First, m.Tokens)
			for _, table := range m.Tables {
				for i, token := range m.Tokens {
					if id := table[i/blockSize]; !isNoBlock(id) {
						want := storedKey{token, m.First*blockSize + i}
						require.Equal(d.t, want, d.pool.blocks[id].slots[i%blockSize], "a published slot")
					}
				}
			}
		case *private.PublishState:
			length := requireExact(m.Logical, m.Tokens)
			require.Equal(d.t, exact[:length].ids(), d.pool.blocks[m.State[0]].state, "a checkpoint")
		}
		d.pool.handle(message)
	}
	s.outbox = nil
}

// step computes a few tokens, and commits all of them, some or none.
func (d *driver) step(s *tracked) {
	tokens := 1 + d.random.IntN(6)
	request := &private.Prepare{Tokens: tokens}
	kept := tokens
	if d.random.IntN(4) == 0 {
		kept = d.random.IntN(tokens)
		request.Drafts = []int{max(kept, 1)}
	}
	hasGaps := d.random.IntN(12) == 0
	after := s.model
	for range tokens {
		d.lastID++
		position := after.nextPosition()
		if hasGaps {
			position += d.random.IntN(3)
			request.Positions = append(request.Positions, position)
		}
		after = after.appended(d.lastID, position)
	}
	fresh := after[len(s.model):]

	prepared, err := s.prepare(request)
	require.NoError(d.t, err)
	for i, token := range fresh {
		require.Equal(d.t, token.Position, prepared.Positions[i])
	}
	grants := d.pool.reserve(s.holder, prepared.Needs)
	for g, view := range prepared.Views {
		if len(grants) > 0 {
			d.addGrant(&view, grants[g], prepared.Tail)
		}
		first := d.plan.Groups[g].FirstVisible(fresh[0].Position)
		visible := after.filtered(func(t modelToken) bool { return t.Position >= first && (g > 0 || !t.evicted) })
		require.Equal(d.t, visible.tokens(), d.attend(view, fresh, first), "the keys that group %d attends", g)
	}
	for i, count := range prepared.StateAfter {
		var old []int32
		if len(prepared.State.IDs) > 0 {
			old = d.pool.at(prepared.State.Memory[0]).state
		}
		d.pool.at(grants[len(d.plan.Groups)].Memory[i]).state = slices.Concat(old, fresh[:count].ids())
	}

	wasUnedited := s.Unedited == len(s.Tokens)
	s.endStep(&private.EndStep{Tokens: fresh[:kept].ids(), Grants: grants})
	s.model = after[:len(s.model)+kept]
	if wasUnedited && !hasGaps && kept > 0 {
		require.GreaterOrEqual(d.t, s.published, len(s.model)/blockSize*blockSize, "full blocks are published")
	}
}

// addGrant completes a view with a copy of its last block, if one was granted, and with the new blocks.
func (d *driver) addGrant(view *private.View, grant private.Grant, tail []run) {
	if copies := grant.Copies.Memory; len(copies) > 0 && copies[0] != nil {
		last := &view.Blocks[len(view.Blocks)-1]
		for _, r := range tail {
			copy(d.pool.at(copies[0]).slots[r.Index:], d.pool.at(*last).slots[r.Index:][:r.Count])
		}
		*last = copies[0]
	}
	view.Blocks = append(view.Blocks, grant.Memory...)
}

// attend stores the new tokens, and returns those from a position on as attention would find them.
func (d *driver) attend(view private.View, fresh model, first int) (found []messages.Token) {
	for _, r := range view.Runs {
		for i := range r.Count {
			index, position := r.Index+i, r.Position+i
			memory := view.Blocks[index/blockSize]
			if index >= view.Past {
				d.pool.write(memory, index%blockSize, storedKey{fresh[index-view.Past].ID, position - r.Shift})
			}
			if position >= first {
				key := d.pool.at(memory).slots[index%blockSize]
				found = append(found, messages.Token{ID: key.id, Position: key.rotation + r.Shift})
			}
		}
	}
	return found
}

// edit makes an edit that should leave want, unless the model says why it must be refused.
func (d *driver) edit(s *tracked, request any, want model, affected int) {
	_, pastes := request.(*private.Paste)
	keepsState := len(want) == len(s.model) || len(want) == 0 || pastes && len(s.model) == 0
	e, err := s.planEdit(request)
	switch {
	case !want.inOrder():
		require.ErrorIs(d.t, err, messages.ErrOrder)
	case len(d.plan.States) > 0 && !keepsState:
		require.ErrorAs(d.t, err, new(*messages.StateError))
	case errors.As(err, new(*messages.PrunedError)): // The model has no blocks. A missed refusal fails the next step.
		require.Len(d.t, d.plan.Groups, 2, "only a window prunes")
	default:
		require.NoError(d.t, err)
		require.Equal(d.t, affected, s.apply(e))
		s.model = want
	}
}

func (d *driver) dropLast(s *tracked, tokens int) {
	length := max(len(s.model)-tokens, 0)
	d.edit(s, &messages.Truncate{Length: length}, s.model[:length], len(s.model)-length)
}

func (d *driver) copyRange(from, to *tracked, r messages.Range) {
	copied := from.model.within(r)
	snapshot, err := from.snapshot(r)
	if len(d.plan.States) > 0 && len(copied) > 0 && len(copied) < len(from.model) {
		require.ErrorAs(d.t, err, new(*messages.StateError))
		return
	}
	require.NoError(d.t, err)
	d.flush(from)
	defer delete(d.pool.holds, snapshot.Holder)
	if len(copied) == 0 {
		return
	}

	paste := &private.Paste{Content: &snapshot.Content}
	before := to.model.filtered(func(token modelToken) bool { return token.Position < copied[0].Position })
	after := to.model[len(before):]
	if len(after) > 0 && after[0].Position < copied.nextPosition() {
		_, err := to.planEdit(paste)
		require.ErrorIs(d.t, err, messages.ErrOrder)
		return
	}
	d.edit(to, paste, slices.Concat(before, copied, after), len(copied))
	d.flush(to)
}

// compact makes the planned moves, or now and then gives up after the reservation.
func (d *driver) compact(s *tracked) {
	shared := make([]bool, d.plan.Blocks(len(s.Tokens)))
	for holder, ids := range d.pool.holds {
		for _, table := range s.Tables {
			for logical, id := range table.IDs {
				shared[logical] = shared[logical] || holder != s.holder && slices.Contains(ids, id)
			}
		}
	}
	c := s.planCompaction(shared)
	plan := s.describeCompaction(c)
	end := &private.EndCompaction{Grants: d.pool.reserve(s.holder, plan.Needs)}
	end.Moved = len(plan.Moves) > 0 && d.random.IntN(5) > 0
	for g := 0; end.Moved && g < len(plan.Tables); g++ {
		sources := plan.Tables[g].Memory
		targets := slices.Clone(sources)
		for i, memory := range end.Grants[g].Copies.Memory {
			if memory != nil {
				targets[plan.Needs[g].Rewrites[i].Logical] = memory
			}
		}
		for _, move := range plan.Moves {
			from, to := sources[move.From/blockSize], targets[move.To/blockSize]
			if from == nil || move.From == move.To && slices.Equal(from, to) {
				continue
			}
			for i := range move.Count {
				d.pool.write(to, move.To%blockSize+i, d.pool.at(from).slots[move.From%blockSize+i])
			}
		}
	}
	s.endCompaction(c, end)
}

// evict takes any block but the last from the full layer.
func (d *driver) evict(s *tracked) {
	if !d.plan.Evicts(0) {
		return
	}
	held := s.candidates(nil).Groups[0].Logical
	if len(held) < 2 {
		return
	}
	victim := held[d.random.IntN(len(held)-1)]
	_, before, _ := runs.Split(s.Runs, 0, victim*blockSize)
	_, lost := runs.At(s.Runs, []int{victim}, blockSize)
	s.model = slices.Clone(s.model)
	for i := range lost {
		s.model[runs.Count(before)+i].evicted = true
	}
	s.evict([][]int{{victim}, nil})
}

func (d *driver) compare(s *tracked) {
	require.NoError(d.t, s.checkIntegrity())
	if got, want := s.list(messages.All()), s.model.tokens(); !slices.Equal(got, want) {
		d.t.Fatalf("the sequence has the tokens %v, but should have %v", got, want)
	}
	inTables := slices.DeleteFunc(slices.Concat(allBlockIDs(&s.Content)...), isNoBlock)
	inLedger := slices.Sorted(slices.Values(d.pool.holds[s.holder]))
	slices.Sort(inTables)
	if !slices.Equal(inTables, inLedger) {
		d.t.Fatalf("the tables have the blocks %v, but the ledger has %v", inTables, inLedger)
	}
	if len(s.State.IDs) > 0 {
		require.Equal(d.t, s.model.ids(), d.pool.at(s.State.Memory[0]).state, "the tokens in the state")
	}
}
