package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
)

// audit checks what must hold of the ledger at any time.
func (w *world) audit(ctx context.Context) (messages.Stats, error) {
	s, err := w.rt.Stats(ctx)
	unsound := func(g messages.GroupStats) bool {
		return min(g.Shared, g.Evictable) < 0 || g.Shared > g.Held || g.Cap > 0 && g.Held+g.Evictable > g.Cap
	}
	if err == nil && (s.Free+s.Evictable+s.Held != s.Budget || s.Free < 0 || slices.ContainsFunc(s.Groups, unsound)) {
		err = fmt.Errorf("the ledger does not balance: %+v", s)
	}
	return s, err
}

// awaitSequences waits for those that were abandoned to end.
func (w *world) awaitSequences(ctx context.Context, inUse int) error {
	return eventually(func() (objection, failure error) {
		stats, err := w.audit(ctx)
		if stats.Sequences != inUse {
			objection = fmt.Errorf("%d sequences are in use, but the ledger has %d", inUse, stats.Sequences)
		}
		return objection, err
	})
}

// checkEmpty checks that nothing is held once the users have gone.
func (w *world) checkEmpty(ctx context.Context) error {
	if err := w.awaitSequences(ctx, 0); err != nil {
		return err
	}
	stats, err := w.audit(ctx)
	if err == nil && stats.Held != 0 {
		return fmt.Errorf("every sequence has ended, but the ledger reads %+v", stats)
	} else if err == nil && stats.Groups[0].Evictions > 0 {
		w.users[0].events["evicted"]++
	}
	return err
}

// census checks, while nobody works, that the ledger has just what the tables do.
func (u *user) census(all []*sequence) error {
	if err := u.awaitSequences(u.ctx, len(all)); err != nil {
		return err
	}
	dump, dumpErr := u.rt.Dump(u.ctx)
	blockMap, mapErr := u.rt.BlockMap(u.ctx, 1)
	count, countErr := u.rt.CountTokens(u.ctx)
	if err := errors.Join(dumpErr, mapErr, countErr); err != nil {
		return err
	}
	total, places := 0, map[int]int{}
	for _, s := range all {
		total += s.model.Len()
	}
	held := make([]int, len(dump.Stats.Groups))
	for _, s := range dump.Sequences {
		for g, holding := range s.Groups {
			held[g] += holding.Blocks
		}
		for _, run := range s.Runs {
			for _, block := range run.Blocks {
				places[block]++
			}
		}
	}
	for _, block := range dump.Blocks {
		mapped := blockMap.Blocks[block.Number]
		if held[block.Group] -= block.Holders; block.State == nil && (block.Holders > 0) != (places[block.Number] > 0) {
			return fmt.Errorf("block %d has %d holders, and %d runs in it", block.Number, block.Holders, places[block.Number])
		} else if int(mapped.Holders) != block.Holders || (mapped.Owner >= 0) != (block.Holders > 0) {
			return fmt.Errorf("block %d has %d holders, but the map has %+v", block.Number, block.Holders, mapped)
		}
	}
	if count != dump.Tokens || count.Total != total || count.Distinct > total || slices.ContainsFunc(held, func(n int) bool { return n != 0 }) {
		return fmt.Errorf("the sequences have %d tokens, and by group %v blocks more than the ledger says:\n%v", total, held, dump)
	}
	return nil
}
