package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
)

func isNoBlock(id messages.BlockID) bool { return id == messages.NoBlock }

func clone(c *messages.Content) messages.Content {
	tables := make([]messages.Table, len(c.Tables))
	for g, table := range c.Tables {
		tables[g] = messages.Table{IDs: slices.Clone(table.IDs), Memory: slices.Clone(table.Memory)}
	}
	return messages.Content{Tokens: slices.Clone(c.Tokens), Runs: slices.Clone(c.Runs), Tables: tables, State: c.State, Pristine: c.Pristine, Gaps: c.Gaps}
}

// blockIDs copies a range of places from each table.
func blockIDs(tables []messages.Table, first, end int) [][]messages.BlockID {
	ids := make([][]messages.BlockID, len(tables))
	for g, table := range tables {
		ids[g] = slices.Clone(table.IDs[first:end])
	}
	return ids
}

// vacate takes out the places that have no token, closing the gaps, and returns
// their blocks. So tables stay as short as their content, however it is edited.
func vacate(c *messages.Content, blockSize int) (removed []messages.BlockID) {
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
		c.Tables[g] = messages.Table{IDs: table.IDs[:kept], Memory: table.Memory[:kept]}
	}
	length, _ := runs.End(c.Runs)
	c.Tokens, c.Runs, c.Pristine = c.Tokens[:length], runs.Join(c.Runs), min(c.Pristine, length)
	return removed
}
