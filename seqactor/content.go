package seqactor

import (
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

type run = attention.Run

func isNoBlock(id private.BlockID) bool { return id == private.NoBlock }

// blockIDs copies a range of logical blocks from each table.
func blockIDs(tables []private.Table, first, end int) [][]private.BlockID {
	ids := make([][]private.BlockID, len(tables))
	for g, table := range tables {
		ids[g] = slices.Clone(table.IDs[first:end])
	}
	return ids
}

// allBlockIDs returns the block ids of each table, followed by the state's.
func allBlockIDs(c *private.Content) (ids [][]private.BlockID) {
	for _, table := range c.Tables {
		ids = append(ids, slices.Clone(table.IDs))
	}
	return append(ids, c.State.IDs)
}

// takeOut replaces a logical block by a placeholder, and returns its physical block.
func takeOut(table *private.Table, logical int) private.BlockID {
	id := table.IDs[logical]
	table.IDs[logical], table.Memory[logical] = private.NoBlock, nil
	return id
}

// dropEmptyBlocks takes out the logical blocks that have no token, renumbers those after them, and
// returns the physical ones. So tables stay as short as their content, however it is edited.
func dropEmptyBlocks(c *private.Content, blockSize int) (dropped []private.BlockID) {
	kept, seen := 0, 0 // counts of logical blocks
	dropUpTo := func(logical int) {
		for _, table := range c.Tables {
			dropped = append(dropped, table.IDs[seen:max(logical, seen)]...)
		}
		seen = max(logical, seen)
	}
	for i := range c.Runs {
		r := &c.Runs[i]
		dropUpTo(r.Index / blockSize)
		end := (r.Index+r.Count-1)/blockSize + 1
		gap := seen - kept
		if gap > 0 {
			for _, table := range c.Tables {
				copy(table.IDs[kept:], table.IDs[seen:end])
				copy(table.Memory[kept:], table.Memory[seen:end])
			}
			copy(c.Tokens[r.Index-gap*blockSize:], c.Tokens[r.Index:][:r.Count])
			r.Index -= gap * blockSize
		}
		kept, seen = end-gap, end
	}
	dropUpTo((len(c.Tokens) + blockSize - 1) / blockSize)

	for g, table := range c.Tables {
		c.Tables[g] = private.Table{IDs: table.IDs[:kept], Memory: table.Memory[:kept]}
	}
	length, _ := runs.End(c.Runs)
	c.Tokens = c.Tokens[:length]
	c.Runs = runs.Join(c.Runs)
	c.Unedited = min(c.Unedited, length)
	return dropped
}
