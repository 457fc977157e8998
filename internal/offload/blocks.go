// Package offload moves blocks between the pool and saved files: whole sequences at a caller's
// request, and cached prefixes to and from a store or another runtime.
package offload

import (
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/messages/private"
)

// copyOut copies the tokens of some runs from a block into a buffer, and zeroes the rest:
// unused slots may still hold another tenant's.
func copyOut(rt *core.Runtime, buffer []byte, group int, block []byte, pieces []attention.Run) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], len(block))[:len(block)]
	clear(buffer)
	return buffer, rt.WithMemory(func() error {
		for _, layer := range rt.Plan.All()[group].Layers {
			l := &rt.Plan.Layers[layer]
			for _, t := range l.Tensors {
				copy(t.In(buffer), t.In(block))
			}
			for i := 0; !l.Recurrent() && i < len(pieces); i++ {
				slot := pieces[i].Index % rt.Plan.BlockSize
				l.CopySlots(buffer, slot, block, slot, pieces[i].Count)
			}
		}
		return nil
	})
}

// copyLent sends the pool a request for blocks, and returns a copy of those in the buffers, or nil if there are
// none. It does no I/O, since steps that are short of memory wait for it.
func copyLent(rt *core.Runtime, buffers [][]byte, request any) (*private.WriteBack, error) {
	rt.WriteBackCopy.Lock()
	defer rt.WriteBackCopy.Unlock()
	blocks, err := private.Await[private.WriteBack](rt.Pool.Send(request))
	if err != nil || len(blocks.Tokens) == 0 {
		return nil, err
	}
	defer rt.Pool.Send(&private.EndWriteBack{})
	for g, block := range blocks.Memory {
		if block == nil {
			continue
		}
		buffers[g], err = copyOut(rt, buffers[g], g, block, []attention.Run{{Count: len(blocks.Tokens)}})
		if err != nil {
			return nil, err
		}
		blocks.Memory[g] = buffers[g]
	}
	return blocks, nil
}

// incoming is blocks on their way into the pool, without a sequence actor's help.
type incoming struct {
	rt     *core.Runtime
	holder *private.Holder
	first  int             // the logical block at which the tables begin
	tables []private.Table // by KV group
	state  private.Table
}

// allocate puts a fresh block in every entry of the tables that is not NoBlock, and if there is to be
// state, one for each state group in that.
func (in *incoming) allocate(withState bool) error {
	needs := make([]private.Need, len(in.tables)+len(in.rt.Plan.States))
	for g := range needs {
		if g < len(in.tables) {
			needs[g].Blocks = len(in.tables[g].IDs) - len(in.tables[g].Absent())
		} else if withState {
			needs[g].Blocks = 1
		}
	}
	request := &private.Reserve{Holders: []*private.Holder{in.holder}, Needs: [][]private.Need{needs}}
	reserved, err := private.Await[private.Reserved](in.rt.Pool.Send(request))
	if err != nil {
		return err
	}
	grants := reserved.Grants[0]
	if states := private.GrantedStates(grants[len(in.tables):]); len(states) > 0 {
		in.state = states[0]
	}
	for g, table := range in.tables {
		next := 0
		for i, id := range table.IDs {
			if id != private.NoBlock {
				table.IDs[i], table.Memory[i] = grants[g].IDs[next], grants[g].Memory[next]
				next++
			}
		}
	}
	return nil
}

// publish enters a prefix into the index, of which the blocks before first are there already. Ends are
// as in private.Publish.
func (in *incoming) publish(prefix []int32, ends ...int) {
	plan := in.rt.Plan
	if !plan.PrefixCache || len(prefix) <= in.first*plan.BlockSize {
		return
	}
	m := &private.Publish{
		Holder: in.holder, First: in.first, Tokens: slices.Clone(prefix[in.first*plan.BlockSize:]), Ends: ends,
	}
	for _, table := range in.tables {
		m.Tables = append(m.Tables, slices.Clone(table.IDs))
	}
	in.rt.Pool.Send(m)
}

// publishState enters the state into the index, after a prefix that is published.
func (in *incoming) publishState(prefix []int32) {
	plan := in.rt.Plan
	if !plan.PrefixCache || len(in.state.IDs) == 0 {
		return
	}
	last := plan.Blocks(len(prefix)) - 1
	in.rt.Pool.Send(&private.PublishState{
		Holder: in.holder, Logical: last, Tokens: slices.Clone(prefix[last*plan.BlockSize:]), State: in.state.IDs,
	})
}
