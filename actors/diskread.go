package actors

import (
	"context"

	"github.com/quire/quire/internal/folder"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Prefetch brings what the cache folder has of a prompt into the prefix cache, as Open does. A
// scheduler that must not wait calls it from another goroutine, and then opens with
// Prompt.MemoryOnly. Whatever goes wrong is a miss. While it runs, it holds the blocks that it reads.
func (rt *Runtime) Prefetch(ctx context.Context, prompt messages.Prompt) {
	if rt.disk != nil && checkPrompt(prompt) == nil {
		rt.disk.load(ctx, prompt)
	}
}

// diskHit is how far a prompt can be resumed if the folder adds to the tokens in memory.
type diskHit struct {
	length     int
	files      []*folder.File // for the places from the one in which the tokens in memory end
	checkpoint *folder.File
}

func (d *diskCache) find(lookup *folder.Lookup, prompt *messages.Prompt, inMemory int) (hit diskHit) {
	plan := d.rt.plan
	first := inMemory / plan.BlockSize
	slots := func(group, place int) int {
		if place < first || hit.files[place-first].Has(group) {
			return plan.BlockSize
		}
		return 0
	}
	lastCheckpoint := func(tokens int) (length int) {
		hit.checkpoint, length = lookup.LastCheckpoint(tokens)
		return length
	}

	length := plan.Reusable(len(prompt.Tokens))
	if len(plan.Groups) > 0 {
		length, _ = lookup.Find(length, first)
	}
	for {
		// The files are chosen anew, by no token after the length.
		allowed := lookup.HitEnd(length)
		_, hit.files = lookup.Find(allowed, first)
		if len(plan.Groups) > 0 && first+len(hit.files) < plan.Blocks(allowed) {
			return diskHit{} // A file has gone meanwhile.
		}
		length, _ = plan.Resumable(allowed, slots, lastCheckpoint)
		if length == allowed {
			hit.length = length
			return hit
		}
	}
}

func (d *diskCache) explain(ctx context.Context, prompt messages.Prompt, reuse *messages.Reuse) {
	ctx, cancel := d.whileOpen(ctx)
	defer cancel()
	length := d.find(d.folder.LookUp(ctx, &prompt), &prompt, reuse.Tokens).length
	if length <= reuse.Tokens {
		return
	}
	*reuse = messages.Reuse{
		Tokens: length, OnDisk: length - reuse.Tokens, Matched: max(length, reuse.Matched), Reason: messages.Exhausted,
	}
	if length == d.rt.plan.Reusable(len(prompt.Tokens)) {
		reuse.Reason = messages.LastToken
	}
}

// load brings what the folder has of a prompt into the prefix cache. Whatever
// goes wrong is a miss.
func (d *diskCache) load(ctx context.Context, prompt messages.Prompt) {
	ctx, cancel := d.whileOpen(ctx)
	defer cancel()
	lookup := d.folder.LookUp(ctx, &prompt)

	rt, holder := d.rt, private.NewHolder()
	matched, err := call[private.Matched](ctx, rt.pool, &private.Match{Holder: holder, Prompt: prompt, Errand: true})
	if err != nil {
		return
	}
	defer rt.endLease(holder)
	hit := d.find(lookup, &prompt, matched.Length)
	lookup.MarkUsed(max(hit.length, matched.Length))
	d.wake()
	if hit.length <= matched.Length {
		return
	}
	tables, state, err := d.allocate(ctx, holder, matched, hit.length)
	if err != nil {
		return
	}

	read := func(file *folder.File, memory [][]byte) error {
		return rt.touch(func() error { return lookup.Load(file, memory) })
	}
	first := matched.Length / rt.plan.BlockSize
	for i, file := range hit.files {
		memory := make([][]byte, len(tables))
		for g, table := range tables {
			memory[g] = table.Memory[i]
		}
		if err := read(file, memory); err != nil {
			hit.length, hit.checkpoint = (first+i)*rt.plan.BlockSize, nil
			break
		}
	}
	var ends []int
	if prompt.Granularity.Floor(hit.length) < hit.length && lookup.HitEnd(hit.length) == hit.length {
		ends = []int{hit.length} // Only the folder knew that a hit may end there.
	}
	rt.publish(holder, first, prompt.Tokens[first*rt.plan.BlockSize:hit.length], tables, ends...)
	d.folder.CountHit(max(hit.length-matched.Length, 0))
	if hit.checkpoint == nil {
		return
	}
	if err := read(hit.checkpoint, append(make([][]byte, len(tables)), state.Memory...)); err == nil {
		rt.mark(holder, prompt.Tokens[:hit.length], state)
	}
}

// allocate exchanges the end of what memory has matched for fresh blocks up to a length. The
// tables begin at the place in which the match ends, as a file replaces a partial block.
func (d *diskCache) allocate(
	ctx context.Context, holder *private.Holder, matched *private.Matched, length int,
) (tables []private.Table, state private.Table, err error) {
	rt := d.rt
	first := matched.Length / rt.plan.BlockSize
	tables = make([]private.Table, len(matched.Tables))
	for g, held := range matched.Tables {
		rt.pool.send(&private.Return{Holder: holder, Blocks: held.IDs[first:]})
		needed, end := rt.plan.Needs(g, length)
		for place := first; place < end; place++ {
			if place < needed {
				tables[g].Append(private.NoBlock, nil)
			} else {
				tables[g].Append(0, nil)
			}
		}
	}
	rt.pool.send(&private.Return{Holder: holder, Blocks: matched.State.IDs, Worth: private.Landmark})
	err = rt.withRoom(ctx, true, func() error { return rt.allocate(holder, tables, &state, true) })
	return tables, state, err
}

func (d *diskCache) wake() {
	select {
	case d.offered <- struct{}{}:
	default:
	}
}
