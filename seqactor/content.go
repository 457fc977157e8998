package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

func isNoBlock(id private.BlockID) bool { return id == private.NoBlock }

func clone(c *private.Content) private.Content {
	tables := make([]private.Table, len(c.Tables))
	for g, table := range c.Tables {
		tables[g] = private.Table{IDs: slices.Clone(table.IDs), Memory: slices.Clone(table.Memory)}
	}
	return private.Content{Tokens: slices.Clone(c.Tokens), Runs: slices.Clone(c.Runs), Tables: tables, State: c.State, Pristine: c.Pristine, Gaps: c.Gaps}
}

// blockIDs copies a range of places from each table.
func blockIDs(tables []private.Table, first, end int) [][]private.BlockID {
	ids := make([][]private.BlockID, len(tables))
	for g, table := range tables {
		ids[g] = slices.Clone(table.IDs[first:end])
	}
	return ids
}

// vacate takes out the places that have no token, closing the gaps, and returns
// their blocks. So tables stay as short as their content, however it is edited.
func vacate(c *private.Content, blockSize int) (removed []private.BlockID) {
	kept, seen := 0, 0 // places
	discardUpTo := func(place int) {
		for _, table := range c.Tables {
			removed = append(removed, table.IDs[seen:max(place, seen)]...)
		}
		seen = max(place, seen)
	}
	for i := range c.Runs {
		r := &c.Runs[i]
		discardUpTo(r.Index / blockSize)
		end, gap := (r.Index+r.Count-1)/blockSize+1, seen-kept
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
	discardUpTo((len(c.Tokens) + blockSize - 1) / blockSize)

	for g, table := range c.Tables {
		c.Tables[g] = private.Table{IDs: table.IDs[:kept], Memory: table.Memory[:kept]}
	}
	length, _ := runs.End(c.Runs)
	c.Tokens, c.Runs, c.Pristine = c.Tokens[:length], runs.Join(c.Runs), min(c.Pristine, length)
	return removed
}
