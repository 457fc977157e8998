package private

import (
	"slices"

	"github.com/quire/quire/attention"
)

// BlockID names a physical block to the pool.
type BlockID int32

// NoBlock stands in a table for a block that was pruned or evicted, so that the others keep their numbers.
const NoBlock BlockID = -1

// Table is a block table: one group's physical blocks, by logical block.
type Table struct {
	IDs    []BlockID
	Memory [][]byte
}

// Append adds a block.
func (t *Table) Append(id BlockID, memory []byte) {
	t.IDs = append(t.IDs, id)
	t.Memory = append(t.Memory, memory)
}

// Absent returns the logical blocks that have no physical one.
func (t *Table) Absent() (logical []int) {
	for i, id := range t.IDs {
		if id == NoBlock {
			logical = append(logical, i)
		}
	}
	return logical
}

// CloneTables returns a deep copy of tables.
func CloneTables(tables []Table) []Table {
	clones := make([]Table, len(tables))
	for g, table := range tables {
		clones[g] = Table{IDs: slices.Clone(table.IDs), Memory: slices.Clone(table.Memory)}
	}
	return clones
}

// Content is what a sequence holds. The token with index i lies in slot i mod block size of
// logical block i / block size, in every group. Each logical block has a token, and so has the last index.
type Content struct {
	Tokens []int32 // by index; those in no run are holes
	Runs   []attention.Run
	Tables []Table // by KV group
	State  Table   // a block for each state group, or none for zeros; it is replaced, never written
	// Unedited counts the leading tokens whose keys and values a cold prefill would give.
	Unedited int
}

// Clone returns a copy that shares only block memory.
func (c *Content) Clone() Content {
	return Content{
		Tokens: slices.Clone(c.Tokens), Runs: slices.Clone(c.Runs), Tables: CloneTables(c.Tables),
		State: c.State, Unedited: c.Unedited,
	}
}
