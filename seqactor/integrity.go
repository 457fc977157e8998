package seqactor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/runs"
)

// assertIntegrity panics in a race build if the sequence breaks an invariant.
func (s *sequence) assertIntegrity() {
	if race.Enabled {
		if err := s.checkIntegrity(); err != nil {
			panic(err)
		}
	}
}

// checkIntegrity returns the first invariant that the sequence breaks, or nil. It visits every run and
// block, so only tests and race builds call it.
func (s *sequence) checkIntegrity() error {
	if err := s.checkRuns(); err != nil { // The other checks index by the runs.
		return err
	}
	return cmp.Or(s.checkBookkeeping(), s.checkTables())
}

// checkRuns checks that the runs are in order, and reach every logical block and the last index.
func (s *sequence) checkRuns() error {
	end := 0
	for _, r := range s.Runs {
		switch {
		case r.Count <= 0 || r.Position < 0 || r.Index < end:
			return fmt.Errorf("the run %+v is empty, negative or overlaps the one before", r)
		case r.Index/s.plan.BlockSize > s.plan.Blocks(end):
			return fmt.Errorf("logical block %d has no token", s.plan.Blocks(end))
		}
		end = r.Index + r.Count
	}
	if from, to, falls := runs.Fall(s.Runs); falls {
		return fmt.Errorf("positions fall from %d to %d", from, to)
	}
	if end != len(s.Tokens) {
		return fmt.Errorf("the runs end at index %d, but the tokens at %d", end, len(s.Tokens))
	}
	return nil
}

// checkBookkeeping checks what the sequence remembers of its tokens against them.
func (s *sequence) checkBookkeeping() error {
	unedited := slices.Collect(runs.Within(s.Runs, 0, s.Unedited))
	switch {
	case s.Unedited > 0 && !slices.Equal(unedited, []run{{Count: s.Unedited}}):
		return fmt.Errorf("%d tokens count as unedited, but their runs are %+v", s.Unedited, unedited)
	case s.published > s.Unedited:
		return fmt.Errorf("%d tokens count as published, but only %d are unedited", s.published, s.Unedited)
	case s.holes != (runs.Count(s.Runs) < len(s.Tokens)):
		return errors.New("the pool was told wrongly whether there are holes")
	case len(s.State.IDs) != min(len(s.Tokens), 1)*len(s.plan.States):
		return fmt.Errorf("there are %d state blocks for %d tokens", len(s.State.IDs), len(s.Tokens))
	}
	return nil
}

// checkTables checks that each table has an entry for each logical block, and all that the next token attends.
func (s *sequence) checkTables() error {
	blocks := s.plan.Blocks(len(s.Tokens))
	for g, table := range s.Tables {
		if len(table.IDs) != blocks || len(table.Memory) != blocks {
			return fmt.Errorf("group %d has %d entries for %d logical blocks", g, len(table.IDs), blocks)
		}
		for logical, id := range table.IDs {
			_, listed := slices.BinarySearch(s.evicting[g].held, logical)
			switch present := !isNoBlock(id); {
			case present != (table.Memory[logical] != nil):
				return fmt.Errorf("logical block %d of group %d has only one of an id and memory", logical, g)
			case present && logical < s.prunedBelow[g]:
				return fmt.Errorf("logical block %d of group %d counts as pruned, but is held", logical, g)
			case listed != (present && logical < s.evicting[g].scanned):
				return fmt.Errorf("eviction's list is wrong about logical block %d of group %d", logical, g)
			}
		}
	}
	_, next := runs.End(s.Runs)
	if g := runs.KeysMissing(s.plan, &s.Content, next); g >= 0 {
		return fmt.Errorf("group %d lacks a key that position %d attends", g, next)
	}
	return nil
}
