package blockpool

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Their blocks differ in size.
var (
	fullLayer   = messages.Layer{Heads: 1, KeyDim: 4}
	windowLayer = messages.Layer{Heads: 2, KeyDim: 4, Window: 6}
	stateLayer  = messages.Layer{State: []messages.Tensor{{Shape: []int{48}}}}
)

// TestPoolAgreesWithANaiveModel plays sequences against a pool and against the model. After every
// operation both must have the same blocks, with the same holders and cached tokens.
func TestPoolAgreesWithANaiveModel(t *testing.T) {
	const seeds, operations = 25, 300
	for name, layers := range map[string][]messages.Layer{
		"full":            {fullLayer},
		"window":          {windowLayer},
		"full and window": {fullLayer, windowLayer},
		"full and state":  {fullLayer, stateLayer},
	} {
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprintf("%s/%d", name, seed), func(t *testing.T) {
				d := newDriver(t, layers, seed)
				for range operations {
					d.operate()
					d.compare()
				}
				for len(d.holders) > 0 {
					d.release(d.holders[0])
				}
				d.endWriteBack()
				d.send(&messages.Forget{})
				require.NoError(t, d.pool.checkIntegrity())
				require.Equal(t, d.budget, d.pool.stats().Free)
				require.Empty(t, d.pool.index.roots)
			})
		}
	}
}

// driver does each operation to both the pool and the model.
type driver struct {
	model
	t      *testing.T
	random *rand.Rand
	pool   *Pool
	seen   []string               // the tokens of earlier sequences, for prompts to begin with
	saved  map[*modelBlock][]byte // the published slots of the blocks in write-back, as they were handed out
}

func newDriver(t *testing.T, layers []messages.Layer, seed uint64) *driver {
	plan, err := layout.Arrange(layout.Plan{BlockSize: blockSize, PrefixCache: true, MaxStateBlocks: 6}, layers)
	require.NoError(t, err)
	d := &driver{model: model{plan: plan}, t: t, random: rand.New(rand.NewPCG(seed, 0)), seen: []string{""}}
	d.budget = d.randomBudget()
	d.pool, err = New(plan, d.budget, make(chan struct{}, 1))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.pool.Unmap()) })
	return d
}

func (d *driver) randomBudget() int64 {
	return int64(3+d.random.IntN(12)) * (d.plan.KVBytes() + d.plan.StateBytes())
}

// randomTokens draws from two letters, so that sequences often agree by chance.
func (d *driver) randomTokens(most int) (tokens string) {
	for range 1 + d.random.IntN(most) {
		tokens += string(rune('a' + d.random.IntN(2)))
	}
	return tokens
}

func (d *driver) send(request any) any {
	answer, err := d.pool.handle(request)
	require.NoError(d.t, err)
	return answer
}

func (d *driver) operate() {
	const mostHolders = 5
	if len(d.holders) == 0 {
		d.match(d.randomPrompt())
		return
	}
	h := d.holders[d.random.IntN(len(d.holders))]
	switch n := d.random.IntN(100); {
	case n < 38:
		d.step(h, d.randomTokens(6))
	case n < 50:
		d.publish(h)
	case n < 62 && len(d.holders) < mostHolders:
		d.match(d.randomPrompt())
	case n < 68 && len(d.holders) < mostHolders:
		d.fork(h)
	case n < 78:
		d.release(h)
	case n < 86:
		d.truncate(h, d.random.IntN(len(h.tokens)+1))
	case n < 92:
		d.prune(h)
	case n < 95:
		d.beginWriteBack()
	case n < 97:
		d.endWriteBack()
	case n < 99:
		d.setBudget(d.randomBudget())
	default:
		d.send(&messages.Purge{Salt: h.salt})
		d.evict(func(b *modelBlock) bool { return b.salt == h.salt }, func() bool { return true })
	}
}

func (d *driver) randomPrompt() (salt, prompt string) {
	earlier := d.seen[max(len(d.seen)-1-d.random.IntN(6), 0)]
	prompt = earlier[:max(len(earlier)-d.random.IntN(3), 0)] + d.randomTokens(3)
	return []string{"", "", "other"}[d.random.IntN(3)], prompt
}

func (d *driver) match(salt, prompt string) *modelHolder {
	h := &modelHolder{Holder: private.NewHolder(), salt: salt}
	h.tokens = prompt[:d.longestHit(h.salt, prompt)]
	h.published = len(h.tokens)

	request := &private.Match{Holder: h.Holder, Prompt: messages.Prompt{Tokens: []int32(prompt), Salt: h.salt}}
	matched := d.send(request).(*private.Matched)
	require.Equal(d.t, len(h.tokens), matched.Length, "the hit of %q", prompt)
	h.tables = make([][]*modelBlock, len(d.plan.All()))
	for g, table := range append(matched.Tables, matched.State) {
		for _, id := range table.IDs { // Several blocks may serve, so the pool chooses. compare checks their content.
			h.tables[g] = append(h.tables[g], d.block(id))
		}
	}
	d.holders = append(d.holders, h)
	return h
}

func (d *driver) block(id private.BlockID) *modelBlock {
	if id == private.NoBlock {
		return nil
	}
	i := slices.IndexFunc(d.blocks, func(b *modelBlock) bool { return b.id == id })
	require.GreaterOrEqual(d.t, i, 0, "block %d is free", id)
	return d.blocks[i]
}

func idsOf(blocks []*modelBlock) (ids []private.BlockID) {
	for _, b := range blocks {
		if b == nil {
			ids = append(ids, private.NoBlock)
		} else {
			ids = append(ids, b.id)
		}
	}
	return ids
}

// reservation is what a step asks for, and what the model expects of it.
type reservation struct {
	needs   []private.Need
	bytes   int64
	inPlace []bool // by group: the last block needs no copy
}

// planReservation decides on copy on write. A last block is written in place if nobody else sees the
// slots, unless they are cached and there is room for a copy.
func (d *driver) planReservation(h *modelHolder, tokens int) reservation {
	groups := d.plan.All()
	r := reservation{needs: make([]private.Need, len(groups)), inPlace: make([]bool, len(groups))}
	last, slot := len(h.tokens)/blockSize, len(h.tokens)%blockSize
	for g, group := range groups {
		need := &r.needs[g]
		need.Blocks = d.plan.Blocks(len(h.tokens)+tokens) - d.plan.Blocks(len(h.tokens))
		if g >= len(d.plan.Groups) {
			need.Blocks = 1
		} else if slot > 0 && !h.ownsTail {
			need.Rewrites = []private.Rewrite{{Logical: last, Block: h.tables[g][last].id, Slot: slot}}
		}
		r.bytes += int64((need.Blocks + len(need.Rewrites)) * group.BlockBytes)
	}
	for _, overwritesCache := range []bool{false, true} {
		for g, need := range r.needs {
			if len(need.Rewrites) == 0 {
				continue
			}
			b := h.tables[g][last]
			if d.othersSee(h, b) || len(b.prefix) > len(h.tokens) != overwritesCache {
				continue
			}
			if !overwritesCache || !b.saving && r.bytes > d.available() {
				r.inPlace[g] = true
				r.bytes -= int64(len(b.memory))
			}
		}
	}
	return r
}

// reserve returns the pool's grants, or nil if it must refuse.
func (d *driver) reserve(h *modelHolder, r reservation) []private.Grant {
	isState := func(b *modelBlock) bool { return b.group >= len(d.plan.Groups) }
	stateCap := int64(d.plan.MaxStateBlocks-1) * d.plan.StateBytes() // with room for the next state
	keptState := d.bytes(func(b *modelBlock) bool { return isState(b) && (b.saving || d.refs(b) > 0) })
	fits := r.bytes <= d.available() && keptState <= stateCap

	request := private.Reserve{Holders: []*private.Holder{h.Holder}, Needs: [][]private.Need{r.needs}}
	require.Equal(d.t, fits, d.send(&private.CheckFit{Reserve: request}).(*messages.Fit).Fits)
	reserved, err := d.pool.reserve(&request)
	if !fits {
		require.ErrorAs(d.t, err, new(*messages.ShortageError))
		return nil
	}
	require.NoError(d.t, err)
	d.evict(isState, func() bool { return d.bytes(isState) > stateCap })
	d.makeRoom(r.bytes)
	return reserved.Grants[0]
}

// step appends tokens: it reserves, copies on write, writes, and returns the blocks that it has replaced.
func (d *driver) step(h *modelHolder, tokens string) {
	r := d.planReservation(h, len(tokens))
	grants := d.reserve(h, r)
	if grants == nil {
		return
	}
	var replaced []*modelBlock
	for g, grant := range grants {
		add := func(table private.Table, i int) *modelBlock {
			b := &modelBlock{id: table.IDs[i], memory: table.Memory[i], group: g, salt: h.salt}
			d.blocks = append(d.blocks, b)
			return b
		}
		for _, rewrite := range r.needs[g].Rewrites {
			old := h.tables[g][rewrite.Logical]
			require.Equal(d.t, r.inPlace[g], grant.Copies.IDs[0] == private.NoBlock, "written in place")
			if r.inPlace[g] {
				old.prefix = old.prefix[:min(len(old.prefix), len(h.tokens))]
				continue
			}
			h.tables[g][rewrite.Logical] = add(grant.Copies, 0)
			copy(grant.Copies.Memory[0], old.memory)
			replaced = append(replaced, old)
		}
		if g >= len(d.plan.Groups) {
			replaced = append(replaced, h.tables[g]...)
			h.tables[g] = nil
		}
		require.Len(d.t, grant.IDs, r.needs[g].Blocks)
		for i := range grant.IDs {
			h.tables[g] = append(h.tables[g], add(grant.Table, i))
		}
	}
	start := len(h.tokens)
	h.tokens += tokens
	h.ownsTail = true
	d.eachSlot(h, start, func(slot []byte, stamp uint32) { binary.LittleEndian.PutUint32(slot, stamp) })
	d.giveBack(h, replaced, private.Normal)
}

// eachSlot visits the memory of a holder's tokens from an index on, and of its state. What belongs
// there is a stamp: a checksum of the salt and the tokens so far.
func (d *driver) eachSlot(h *modelHolder, from int, visit func(slot []byte, stamp uint32)) {
	stamp := func(length int) uint32 { return crc32.ChecksumIEEE([]byte(h.salt + ":" + h.tokens[:length])) }
	for g, table := range h.tables {
		if g >= len(d.plan.Groups) {
			if len(h.tokens) > 0 {
				visit(table[0].memory, stamp(len(h.tokens)))
			}
			continue
		}
		for i := from; i < len(h.tokens); i++ {
			if b := table[i/blockSize]; b != nil {
				visit(b.memory[i%blockSize*stampBytes:], stamp(i+1))
			}
		}
	}
}

const stampBytes = 4

func (d *driver) giveBack(h *modelHolder, blocks []*modelBlock, priority private.Priority) {
	d.send(&private.Return{Holder: h.Holder, Blocks: idsOf(blocks), Priority: priority})
	d.released(blocks, priority == private.Unneeded)
}

func (d *driver) publish(h *modelHolder) {
	if h.tokens == "" {
		return
	}
	first := min(h.published, len(h.tokens)-1) / blockSize
	request := &private.Publish{
		Holder: h.Holder, First: first, Tokens: []int32(h.tokens[first*blockSize:]), Ends: []int{len(h.tokens)},
	}
	for _, table := range h.tables[:len(d.plan.Groups)] {
		request.Tables = append(request.Tables, idsOf(table[first:]))
		for logical := first; logical < len(table); logical++ {
			prefix := h.tokens[:min((logical+1)*blockSize, len(h.tokens))]
			if b := table[logical]; b != nil && len(b.prefix) < len(prefix) {
				b.prefix = prefix
			}
		}
	}
	d.send(request)
	for _, state := range h.tables[len(d.plan.Groups):] {
		last := d.plan.Blocks(len(h.tokens)) - 1
		tokens := []int32(h.tokens[last*blockSize:])
		d.send(&private.PublishState{Holder: h.Holder, Logical: last, Tokens: tokens, State: idsOf(state)})
		state[0].prefix = h.tokens
	}
	h.published = len(h.tokens)
	d.seen = append(d.seen, h.tokens)
	d.sweep()
}

func (d *driver) fork(parent *modelHolder) {
	child := &modelHolder{
		Holder: private.NewHolder(), salt: parent.salt, tokens: parent.tokens, published: parent.published,
	}
	share := &private.Share{To: child.Holder, Like: parent.Holder, Length: len(child.tokens)}
	for _, table := range parent.tables {
		child.tables = append(child.tables, slices.Clone(table))
		share.Tables = append(share.Tables, idsOf(table))
	}
	d.send(share)
	d.holders = append(d.holders, child)
}

func (d *driver) release(h *modelHolder) {
	d.send(&private.Release{Holder: h.Holder})
	d.holders = slices.DeleteFunc(d.holders, func(other *modelHolder) bool { return other == h })
	d.released(h.blocks(), false)
}

// truncate does nothing where a sequence would refuse: with state, or after a window has moved on.
func (d *driver) truncate(h *modelHolder, length int) {
	if len(d.plan.States) > 0 || slices.Contains(slices.Concat(h.tables...), nil) {
		return
	}
	kept := d.plan.Blocks(length)
	var dropped, partial []*modelBlock
	for g, table := range h.tables {
		dropped = append(dropped, table[kept:]...)
		partial = append(partial, table[length/blockSize:kept]...)
		h.tables[g] = table[:kept]
	}
	h.tokens = h.tokens[:length]
	h.published = min(h.published, length)
	h.ownsTail = false
	d.giveBack(h, dropped, private.Normal)
	d.send(&private.LimitSlots{Holder: h.Holder, Blocks: idsOf(partial), Slots: length % blockSize})
}

// prune returns the blocks behind each window, one at a time.
func (d *driver) prune(h *modelHolder) {
	for g, group := range d.plan.Groups {
		for logical, b := range h.tables[g][:group.FirstVisible(len(h.tokens))/blockSize] {
			if b != nil {
				h.tables[g][logical] = nil
				d.giveBack(h, []*modelBlock{b}, []private.Priority{private.Normal, private.Unneeded}[d.random.IntN(2)])
			}
		}
	}
}

// beginWriteBack lets the pool choose what is saved. Those slots must then stay as they are.
func (d *driver) beginWriteBack() {
	d.endWriteBack()
	next := d.send(&private.NextWriteBack{}).(*private.WriteBack)
	for _, b := range d.blocks {
		if next.Memory != nil && next.Memory[b.group] != nil && &next.Memory[b.group][0] == &b.memory[0] {
			require.Len(d.t, b.prefix, next.Logical*blockSize+len(next.Tokens))
			b.saving = true
			d.saved[b] = slices.Clone(b.memory[:len(next.Tokens)*stampBytes])
		}
	}
}

func (d *driver) endWriteBack() {
	for b, slots := range d.saved {
		require.Equal(d.t, slots, b.memory[:len(slots)], "block %d changed while it was saved", b.id)
		b.saving = false
	}
	d.saved = map[*modelBlock][]byte{}
	d.send(&private.EndWriteBack{})
	d.sweep()
}

func (d *driver) setBudget(budget int64) {
	_, err := d.pool.handle(&messages.SetBudget{Bytes: budget})
	if budget < d.budget-d.available() {
		require.ErrorAs(d.t, err, new(*messages.ShortageError))
		return
	}
	require.NoError(d.t, err)
	d.budget = budget
	d.makeRoom(0)
}

func (d *driver) compare() {
	require.NoError(d.t, d.pool.checkIntegrity())
	require.Equal(d.t, d.free(), d.pool.stats().Free, "free bytes")
	require.Equal(d.t, d.available(), d.pool.available(), "available bytes")

	listed := d.pool.listBlocks(private.SaltFilter{}).Blocks
	want := slices.Repeat([]private.Block{{Group: -1}}, len(listed))
	for _, b := range d.blocks {
		if refs := d.refs(b); refs > 0 || b.prefix != "" {
			start := max(len(b.prefix)-1, 0) / blockSize * blockSize
			published := append([]int32(nil), []int32(b.prefix[start:])...)
			want[b.id] = private.Block{Group: b.group, Holders: refs, Position: start, Published: published}
		}
	}
	require.Equal(d.t, want, listed)

	for _, h := range d.holders {
		d.eachSlot(h, 0, func(slot []byte, stamp uint32) {
			if binary.LittleEndian.Uint32(slot) != stamp {
				d.t.Fatalf("the holder of %q reads a slot that was written for other tokens", h.tokens)
			}
		})
	}
}
