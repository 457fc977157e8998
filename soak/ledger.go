package soak

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/quire/quire/actors"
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

// checkEmpty checks that nothing is held once the users have gone.
func (w *world) checkEmpty(ctx context.Context) error {
	return eventually(func() (unmet, fatal error) {
		stats, err := w.audit(ctx)
		if stats.Sequences != 0 || stats.Held != 0 {
			return fmt.Errorf("every user has gone, but the ledger reads %+v", stats), err
		}
		if err == nil && stats.Groups[0].Evictions > 0 {
			w.users[0].events["evicted"]++
		}
		return nil, err
	})
}

// reconcile checks that the ledger holds exactly the blocks in the sequences' block tables. The other users
// must be paused. It waits for abandoned sequences and steps to be collected.
func (u *user) reconcile(all []*sequence) error {
	return eventually(func() (unmet, fatal error) {
		stats, err := u.audit(u.ctx)
		if err != nil || stats.Sequences != len(all) {
			return fmt.Errorf("%d sequences are in use, but the ledger has %d; these have no user: %v",
				len(all), stats.Sequences, u.stranded(all)), err
		}
		dump, dumpErr := u.rt.Dump(u.ctx)
		blockMap, mapErr := u.rt.BlockMap(u.ctx, 1)
		count, countErr := u.rt.CountTokens(u.ctx)
		if err := errors.Join(dumpErr, mapErr, countErr); err != nil {
			return nil, err
		}
		total := 0
		for _, s := range all {
			total += s.model.Len()
		}
		if count != dump.Tokens || count.Total != total || count.Distinct > total {
			return fmt.Errorf("the sequences have %d tokens, but they count as %+v:\n%v", total, count, dump), nil
		}
		return compareHolders(dump, blockMap), nil
	})
}

// stranded returns the names of the sequence actors that are not among those in use.
func (w *world) stranded(inUse []*sequence) (names []string) {
	for _, pid := range w.find("/sequence") {
		if !slices.ContainsFunc(inUse, func(s *sequence) bool { return s.PID().Equal(pid) }) {
			names = append(names, path.Base(pid.Id))
		}
	}
	return names
}

// compareHolders checks each block's holders in the ledger against the sequences' tables.
func compareHolders(dump *actors.Dump, blockMap *actors.BlockMap) error {
	runsIn := map[int]int{} // by block
	surplus := make([]int, len(dump.Stats.Groups))
	for _, s := range dump.Sequences {
		for g, holding := range s.Groups {
			surplus[g] += holding.Blocks
		}
		for _, run := range s.Runs {
			for _, block := range run.Blocks {
				runsIn[block]++
			}
		}
	}
	for _, block := range dump.Blocks {
		surplus[block.Group] -= block.Holders
		held := block.Holders > 0
		if runs := runsIn[block.Number]; block.State == nil && held != (runs > 0) {
			return fmt.Errorf("block %d has %d holders, and %d runs in it", block.Number, block.Holders, runs)
		}
		mapped := blockMap.Blocks[block.Number]
		if int(mapped.Holders) != block.Holders || (mapped.Owner >= 0) != held {
			return fmt.Errorf("block %d has %d holders, but the map has %+v", block.Number, block.Holders, mapped)
		}
	}
	if slices.ContainsFunc(surplus, func(n int) bool { return n != 0 }) {
		return fmt.Errorf("by group the sequences have %v blocks more than the ledger says:\n%v", surplus, dump)
	}
	return nil
}
