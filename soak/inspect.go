package soak

import (
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
)

// compare checks a sequence's tokens and positions.
func (u *user) compare(s *sequence) error {
	got, err := s.Tokens(u.ctx, 0, messages.End)
	if want := s.model.Tokens(messages.All()); err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%v has %v, and should have %v", s, got, want)
	}
	return err
}

func (u *user) inspect(s *sequence) error {
	r := u.span(s)
	u.did("inspect", s, r)
	count, err := s.Count(u.ctx, r.From, r.To)
	if err != nil {
		return err
	}
	got, err := s.Describe(u.ctx)
	if err != nil {
		return err
	}

	want := messages.Description{Length: s.model.Len(), Lowest: -1, Highest: s.model.Next() - 1}
	tokens := s.model.Tokens(messages.All())
	for i, token := range tokens {
		if i == 0 {
			want.Lowest = token.Position
		} else if after := tokens[i-1].Position + 1; token.Position > after {
			want.Holes = append(want.Holes, messages.Range{From: after, To: token.Position})
		}
	}
	if count != len(s.model.Tokens(r)) || got.Length != want.Length || got.Lowest != want.Lowest || got.Highest != want.Highest || !slices.Equal(got.Holes, want.Holes) {
		return fmt.Errorf("%v counts %d in %v and describes itself as %+v, but has %v", s, count, r, got, tokens)
	}
	_, err = balancedStats(u.ctx, u.rt)
	return err
}

// census checks, while nobody works, that the ledger has just what the tables do.
func (u *user) census(all []*sequence) error {
	dump, err := u.rt.Dump(u.ctx)
	if err != nil {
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
		if held[block.Group] -= block.Holders; block.State == nil && (block.Holders > 0) != (places[block.Number] > 0) {
			return fmt.Errorf("block %d has %d holders, and %d runs in it", block.Number, block.Holders, places[block.Number])
		}
	}
	if dump.Tokens.Total != total || dump.Tokens.Distinct > total || slices.ContainsFunc(held, func(n int) bool { return n != 0 }) {
		return fmt.Errorf("the sequences have %d tokens, and by group %v blocks more than the ledger says:\n%v", total, held, dump)
	}
	return nil
}
