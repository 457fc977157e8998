package actors

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

// What comes from a file enters the pool without a sequence actor's help.

// allocate puts a fresh block in every place of the tables that is not NoBlock, and
// if there is to be state, one for each state group in that.
func (rt *Runtime) allocate(holder *private.Holder, tables []private.Table, state *private.Table, withState bool) error {
	needs := make([]private.Need, len(tables)+len(rt.plan.States))
	for g := len(tables); withState && g < len(needs); g++ {
		needs[g].Blocks = 1
	}
	for g, table := range tables {
		for _, id := range table.IDs {
			if id != private.NoBlock {
				needs[g].Blocks++
			}
		}
	}
	reserved, err := await[private.Reserved](rt.pool, rt.pool.send(&private.Reserve{Holders: []*private.Holder{holder}, Needs: [][]private.Need{needs}}))
	if err != nil {
		return err
	}
	for _, grant := range reserved.Grants[0][len(tables):] {
		state.IDs, state.Memory = append(state.IDs, grant.IDs...), append(state.Memory, grant.Memory...)
	}
	for g, grant := range reserved.Grants[0][:len(tables)] {
		next := 0
		for place, id := range tables[g].IDs {
			if id != private.NoBlock {
				tables[g].IDs[place], tables[g].Memory[place], next = grant.IDs[next], grant.Memory[next], next+1
			}
		}
	}
	return nil
}

// publish enters tokens into the prefix index. They and the tables begin at a place. Ends
// are as in private.Publish.
func (rt *Runtime) publish(holder *private.Holder, first int, tokens []int32, tables []private.Table, ends ...int) {
	if !rt.plan.PrefixCache || len(tokens) == 0 {
		return
	}
	m := &private.Publish{Holder: holder, First: first, Tokens: slices.Clone(tokens), Ends: ends}
	for _, table := range tables {
		m.Tables = append(m.Tables, slices.Clone(table.IDs))
	}
	rt.pool.send(m)
}

// mark enters state into the prefix index, after tokens that are published.
func (rt *Runtime) mark(holder *private.Holder, tokens []int32, state private.Table) {
	if place := rt.plan.Blocks(len(tokens)) - 1; rt.plan.PrefixCache && len(state.IDs) > 0 {
		rt.pool.send(&private.Mark{Holder: holder, Place: place, Tokens: slices.Clone(tokens[place*rt.plan.BlockSize:]), State: state.IDs})
	}
}
