package seqactor

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/messages/private"
)

// fakePool keeps a ledger from what sequences tell it, and never runs short. It reuses no id.
type fakePool struct {
	t      *testing.T
	blocks []*fakeBlock // by id
	holds  map[*private.Holder][]private.BlockID
}

type fakeBlock struct {
	slots     [blockSize]storedKey
	state     []int32 // the tokens that a state has taken in
	published int     // leading slots, which must never be written again
}

// storedKey stands for a token's keys and values.
type storedKey struct {
	id       int32
	rotation int // the position that it is rotated for
}

// at returns the block that some memory stands for. A block's memory has only its id.
func (p *fakePool) at(memory []byte) *fakeBlock {
	require.NotNil(p.t, memory, "a block that is gone is used")
	return p.blocks[binary.LittleEndian.Uint32(memory)]
}

func (p *fakePool) allocate(holder *private.Holder, table *private.Table) {
	id := private.BlockID(len(p.blocks))
	p.blocks = append(p.blocks, &fakeBlock{})
	p.holds[holder] = append(p.holds[holder], id)
	table.Append(id, binary.LittleEndian.AppendUint32(nil, uint32(id)))
}

// refs counts a block's entries in all tables.
func (p *fakePool) refs(id private.BlockID) (refs int) {
	for _, ids := range p.holds {
		for _, held := range ids {
			if held == id {
				refs++
			}
		}
	}
	return refs
}

// reserve grants all needs. It lets a block be rewritten in place only if nobody else holds it.
func (p *fakePool) reserve(holder *private.Holder, needs []private.Need) []private.Grant {
	grants := make([]private.Grant, len(needs))
	for g, need := range needs {
		for _, r := range need.Rewrites {
			if p.refs(r.Block) == 1 && p.blocks[r.Block].published <= r.Slot {
				grants[g].Copies.Append(private.NoBlock, nil)
			} else {
				p.allocate(holder, &grants[g].Copies)
			}
		}
		for range need.Blocks + need.Optional {
			p.allocate(holder, &grants[g].Table)
		}
	}
	return grants
}

func (p *fakePool) write(memory []byte, slot int, key storedKey) {
	b := p.at(memory)
	require.GreaterOrEqual(p.t, slot, b.published, "a published slot is overwritten")
	b.slots[slot] = key
}

// handle carries out the messages that change the ledger.
func (p *fakePool) handle(message any) {
	switch m := message.(type) {
	case *private.Share:
		p.holds[m.To] = append(p.holds[m.To], slices.DeleteFunc(slices.Concat(m.Tables...), isNoBlock)...)
	case *private.Return:
		for _, id := range m.Blocks {
			i := slices.Index(p.holds[m.Holder], id)
			require.GreaterOrEqual(p.t, i, 0, "block %d is returned, but not held", id)
			p.holds[m.Holder] = slices.Delete(p.holds[m.Holder], i, i+1)
		}
	case *private.Publish:
		for _, table := range m.Tables {
			for i, id := range table {
				if !isNoBlock(id) {
					p.blocks[id].published = max(p.blocks[id].published, min(len(m.Tokens)-i*blockSize, blockSize))
				}
			}
		}
	}
}
