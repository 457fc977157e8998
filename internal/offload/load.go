package offload

import (
	"context"
	"errors"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/store"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// maxAttempts limits how often a prompt falls back to a shorter hit after a file has failed.
const maxAttempts = 8

var errChanged = errors.New("what memory has of the prompt has changed")

// load is a search of the store for one prompt. Explain and Load take the same steps, so that they agree.
type load struct {
	rt     *core.Runtime
	store  *store.Store
	plan   *layout.Plan
	prompt *messages.Prompt
	lookup *store.Lookup
}

// storedHit is how far a prompt can be resumed if the store adds to the tokens in memory.
type storedHit struct {
	length     int
	first      int           // the logical block in which the tokens in memory end
	files      []*store.File // from there on
	checkpoint *store.File
}

func newLoad(ctx context.Context, rt *core.Runtime, s *store.Store, prompt *messages.Prompt) *load {
	return &load{rt: rt, store: s, plan: rt.Plan, prompt: prompt, lookup: s.LookUp(ctx, prompt)}
}

// Explain returns what Open would reuse after Load. It reads the files, as any may have been damaged.
func (p *Prefixes) Explain(ctx context.Context, prompt *messages.Prompt) (messages.Reuse, error) {
	reading, cancel := p.whileOpen(ctx)
	defer cancel()
	l := newLoad(reading, p.rt, p.store, prompt)
	inMemory, err := peek(ctx, p.rt, prompt)
	if err != nil {
		return messages.Reuse{}, err
	}
	scratch := make([][]byte, len(l.plan.All()))
	for g, group := range l.plan.All() {
		scratch[g] = make([]byte, group.BlockBytes)
	}
	for range maxAttempts {
		hit, worthwhile := l.find(inMemory)
		if !worthwhile {
			break
		}
		if _, err := l.read(hit, func(group, _ int) []byte { return scratch[group] }); err == nil {
			return l.describe(hit.length, inMemory.Reuse), nil
		}
	}
	return inMemory.Reuse, nil
}

func (l *load) describe(length int, inMemory messages.Reuse) messages.Reuse {
	reuse := messages.Reuse{
		Tokens: length, OnDisk: length - inMemory.Tokens,
		Matched: max(length, inMemory.Matched), Reason: messages.Exhausted,
	}
	if length == l.plan.LastResumable(l.prompt, l.plan.Reusable(len(l.prompt.Tokens))) {
		reuse.Reason = messages.LastToken
	}
	return reuse
}

// Load brings what the store has of a prompt into the prefix cache. Whatever goes wrong is a miss.
func (p *Prefixes) Load(ctx context.Context, prompt *messages.Prompt) {
	ctx, cancel := p.whileOpen(ctx)
	defer cancel()
	l := newLoad(ctx, p.rt, p.store, prompt)
	for range maxAttempts {
		inMemory, err := peek(ctx, p.rt, prompt)
		if err != nil {
			return
		}
		hit, worthwhile := l.find(inMemory)
		p.markUsed(l.lookup, max(hit.length, inMemory.Tokens))
		if !worthwhile {
			return
		}
		if err := l.bringIn(ctx, hit, inMemory.Tokens); err == nil {
			return
		}
	}
}

func peek(ctx context.Context, rt *core.Runtime, prompt *messages.Prompt) (*private.Peeked, error) {
	rt.WriteBackCopy.Lock()
	defer rt.WriteBackCopy.Unlock()
	return private.Ask[private.Peeked](ctx, rt.Pool, &private.Peek{Prompt: *prompt})
}

func (p *Prefixes) markUsed(lookup *store.Lookup, length int) {
	lookup.MarkUsed(length)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// find returns the store's hit, and whether that is longer than memory's and fits there.
func (l *load) find(inMemory *private.Peeked) (hit storedHit, worthwhile bool) {
	plan := l.plan
	hit.first = inMemory.Tokens / plan.BlockSize
	cached := layout.Cached{
		Slots: func(group, logical int) int {
			if logical < hit.first || hit.files[logical-hit.first].Has(group) {
				return plan.BlockSize
			}
			return 0
		},
		LastCheckpoint: func(tokens int) (length int) {
			hit.checkpoint, length = l.lookup.LastCheckpoint(tokens)
			return length
		},
	}

	hit.length = plan.Reusable(len(l.prompt.Tokens))
	if len(plan.Groups) > 0 {
		hit.length, _ = l.lookup.Find(hit.length, hit.first)
	}
	for allowed := -1; hit.length != allowed; {
		// The files are chosen anew, by no token after the length.
		allowed = l.lookup.HitEnd(hit.length)
		_, hit.files = l.lookup.Find(allowed, hit.first)
		if len(plan.Groups) > 0 && hit.first+len(hit.files) < plan.Blocks(allowed) {
			return storedHit{}, false // A file has gone meanwhile.
		}
		hit.length, _ = plan.Resumable(l.prompt, allowed, cached)
	}
	return hit, hit.length > inMemory.Tokens && inMemory.StateFits && l.bytes(hit) <= inMemory.Available
}

// needed returns the logical blocks of a group that a hit must read. A file replaces a partial block in memory.
func (l *load) needed(hit storedHit, group int) (first, end int) {
	first, end = l.plan.Needed(group, hit.length)
	// At the end of a chunk the next token needs no block, but the index forgets a prefix that has none.
	if first == end && hit.files[end-1-hit.first].Has(group) {
		first--
	}
	return max(first, hit.first), end
}

func (l *load) bytes(hit storedHit) int64 {
	bytes := l.plan.StateBytes()
	for g, group := range l.plan.Groups {
		first, end := l.needed(hit, g)
		bytes += int64(end-first) * int64(group.BlockBytes)
	}
	return bytes
}

// read reads a hit into the blocks that target names, and returns how many of its files it has read whole.
// The checkpoint goes first, as the rest is of no use without it.
func (l *load) read(hit storedHit, target func(group, logical int) []byte) (files int, err error) {
	groups := len(l.plan.Groups)
	readFile := func(file *store.File, memory [][]byte) error {
		return l.rt.WithMemory(func() error { return l.lookup.Load(file, memory) })
	}
	if hit.checkpoint != nil {
		memory := make([][]byte, groups)
		for g := range l.plan.States {
			memory = append(memory, target(groups+g, 0))
		}
		if err := readFile(hit.checkpoint, memory); err != nil {
			return 0, err
		}
	}
	for i, file := range hit.files {
		memory := make([][]byte, groups)
		for g := range memory {
			if first, _ := l.needed(hit, g); hit.first+i >= first {
				memory[g] = target(g, hit.first+i)
			}
		}
		if err := readFile(file, memory); err != nil {
			return i, err
		}
	}
	return len(hit.files), nil
}

// bringIn allocates a hit's blocks, reads them, and publishes as many as it could.
func (l *load) bringIn(ctx context.Context, hit storedHit, inMemory int) error {
	in := &incoming{rt: l.rt, holder: private.NewHolder(), first: hit.first}
	defer in.holder.EndLease(l.rt.Pool)
	if err := l.allocate(ctx, in, hit); err != nil {
		return err
	}
	files, err := l.read(hit, func(group, logical int) []byte {
		if group >= len(in.tables) {
			return in.state.Memory[group-len(in.tables)]
		}
		return in.tables[group].Memory[logical-hit.first]
	})
	if err != nil {
		length := (hit.first + files) * l.plan.BlockSize
		in.publish(l.prompt.Tokens[:length])
		l.store.CountHit(max(length-inMemory, 0))
		return err
	}

	var ends []int
	if l.prompt.Granularity.Floor(hit.length) < hit.length { // Only the store knows that a hit may end there.
		ends = []int{hit.length}
	}
	in.publish(l.prompt.Tokens[:hit.length], ends...)
	in.publishState(l.prompt.Tokens[:hit.length])
	l.store.CountHit(hit.length - inMemory)
	return nil
}

// allocate holds the full blocks that memory has of the prompt, and takes fresh ones for the rest of a hit.
func (l *load) allocate(ctx context.Context, in *incoming, hit storedHit) error {
	pool := l.rt.Pool
	matched, err := private.Ask[private.Matched](ctx, pool, &private.Match{
		Holder: in.holder, Prompt: *l.prompt, Purpose: private.NoSequence,
	})
	if err != nil {
		return err
	}
	if matched.Length/l.plan.BlockSize != hit.first || matched.Length >= hit.length {
		return errChanged
	}
	in.tables = make([]private.Table, len(matched.Tables))
	for g, held := range matched.Tables {
		pool.Send(&private.Return{Holder: in.holder, Blocks: held.IDs[hit.first:]})
		first, end := l.needed(hit, g)
		for logical := hit.first; logical < end; logical++ {
			if logical < first {
				in.tables[g].Append(private.NoBlock, nil)
			} else {
				in.tables[g].Append(0, nil)
			}
		}
	}
	pool.Send(&private.Return{Holder: in.holder, Blocks: matched.State.IDs, Priority: private.ResumePoint})

	l.rt.WriteBackCopy.Lock()
	defer l.rt.WriteBackCopy.Unlock()
	return in.allocate(true)
}
