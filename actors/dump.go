package actors

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Dump is all that is in the cache, by sequence and by block. It marshals to
// JSON, and has methods that draw it as text.
//
// Each actor is asked in turn, so while steps run the parts may differ in age.
type Dump struct {
	BlockSize int                 `json:"block_size"`
	Stats     messages.Stats      `json:"stats"`
	Tokens    messages.TokenCount `json:"tokens"`
	Sequences []DumpedSequence    `json:"sequences"` // the oldest first
	Blocks    []DumpedBlock       `json:"blocks"`    // those in use, by number
}

// DumpedSequence is a sequence and its tokens.
type DumpedSequence struct {
	messages.Description
	Runs  []DumpedRun `json:"runs"`
	State []int       `json:"state,omitempty"` // its block in each state group
}

// DumpedBlock is a block and the tokens in its slots.
type DumpedBlock struct {
	Number int `json:"number"`
	Group  int `json:"group"` // in Stats.Groups
	// Holders counts its places in tables. With 0 it is only cached, and evictable.
	Holders int          `json:"holders"`
	Runs    []DumpedRun  `json:"runs"`
	State   *DumpedState `json:"state,omitempty"` // in a state group, which has no runs
}

// DumpedState is what a block of state stands for.
type DumpedState struct {
	Tokens int      `json:"tokens"` // that it has taken in; 0 for a spare
	Owners []string `json:"owners,omitempty"`
	Cached bool     `json:"cached,omitempty"` // as a checkpoint
}

// DumpedRun is tokens at consecutive positions in consecutive slots of a block.
type DumpedRun struct {
	Position int     `json:"position"` // of the first
	Slot     int     `json:"slot"`
	Tokens   []int32 `json:"tokens"`
	Text     string  `json:"text,omitempty"` // after Decode

	// In a sequence: the block's number in each group, or -1 if it is pruned or evicted.
	Blocks []int `json:"blocks,omitempty"`
	// In a block: the labels of the sequences that have these tokens there, and
	// whether the prefix cache does.
	Owners []string `json:"owners,omitempty"`
	Cached bool     `json:"cached,omitempty"`
}

// Dump returns all that is in the cache.
func (rt *Runtime) Dump(ctx context.Context) (*Dump, error) {
	return rt.dump(ctx, private.SaltFilter{})
}

// DumpOf is Dump as if the cache held only what belongs to one salt. Its counts of past events are zero.
func (rt *Runtime) DumpOf(ctx context.Context, salt string) (*Dump, error) {
	return rt.dump(ctx, private.SaltFilter{Only: true, Salt: salt})
}

func (rt *Runtime) dump(ctx context.Context, filter private.SaltFilter) (*Dump, error) {
	sequences, err := rt.inspect(ctx)
	if err != nil {
		return nil, err
	}
	sequences = slices.DeleteFunc(sequences, func(s *private.Inspected) bool { return !filter.Selects(s.Salt) })
	pool, err := call[private.Blocks](ctx, rt.pool, &private.ListBlocks{Filter: filter})
	if err != nil {
		return nil, err
	}

	d := &Dump{BlockSize: rt.plan.BlockSize, Stats: pool.Stats, Tokens: rt.countTokens(sequences), Sequences: []DumpedSequence{}, Blocks: []DumpedBlock{}}
	claims := map[private.BlockID][]DumpedRun{}
	states := map[private.BlockID]DumpedState{}
	for _, s := range sequences {
		dumped := DumpedSequence{Description: s.Description, Runs: []DumpedRun{}}
		for piece := range runs.Pieces(s.Runs, 0, len(s.Tokens), d.BlockSize) {
			run := DumpedRun{Position: piece.Position, Slot: piece.Index % d.BlockSize, Tokens: s.Tokens[piece.Index:][:piece.Count:piece.Count]}
			claim := run
			claim.Owners = []string{s.Description.Label}
			for _, table := range s.Tables {
				id := table.IDs[piece.Index/d.BlockSize]
				run.Blocks, claims[id] = append(run.Blocks, int(id)), append(claims[id], claim)
			}
			dumped.Runs = append(dumped.Runs, run)
		}
		for _, id := range s.Spare.IDs {
			states[id] = DumpedState{Owners: []string{s.Description.Label}}
		}
		for _, id := range s.State.IDs {
			dumped.State = append(dumped.State, int(id))
			states[id] = DumpedState{Tokens: s.Description.Length, Owners: append(states[id].Owners, s.Description.Label)}
		}
		d.Sequences = append(d.Sequences, dumped)
	}
	for id, block := range pool.Blocks {
		if block.Group < 0 {
			continue
		}
		if block.Group >= len(rt.plan.Groups) {
			state := states[private.BlockID(id)]
			if state.Cached = len(block.Published) > 0; state.Cached {
				state.Tokens = block.Position + len(block.Published)
			}
			d.Blocks = append(d.Blocks, DumpedBlock{Number: id, Group: block.Group, Holders: block.Holders, Runs: []DumpedRun{}, State: &state})
			continue
		}
		all := claims[private.BlockID(id)]
		if len(block.Published) > 0 {
			all = append(all, DumpedRun{Position: block.Position, Tokens: block.Published, Cached: true})
		}
		d.Blocks = append(d.Blocks, DumpedBlock{Number: id, Group: block.Group, Holders: block.Holders, Runs: overlay(all)})
	}
	return d, nil
}

// overlay cuts the claims on a block wherever one begins or ends, and joins those
// that put the same slots at the same positions.
func overlay(claims []DumpedRun) []DumpedRun {
	joined, edges := []DumpedRun{}, map[int]bool{}
	for _, claim := range claims {
		edges[claim.Slot], edges[claim.Slot+len(claim.Tokens)] = true, true
	}
	cuts := slices.Sorted(maps.Keys(edges))
	for i := 1; i < len(cuts); i++ {
		from, to, first := cuts[i-1], cuts[i], len(joined)
		for _, claim := range claims {
			skip := from - claim.Slot
			if skip < 0 || skip >= len(claim.Tokens) {
				continue
			}
			at := first + slices.IndexFunc(joined[first:], func(r DumpedRun) bool { return r.Position == claim.Position+skip })
			if at < first {
				at, joined = len(joined), append(joined, DumpedRun{Position: claim.Position + skip, Slot: from, Tokens: claim.Tokens[skip : skip+to-from]})
			}
			joined[at].Owners, joined[at].Cached = append(joined[at].Owners, claim.Owners...), cmp.Or(joined[at].Cached, claim.Cached)
		}
	}
	return joined
}

// Decode fills in the text of every run.
func (d *Dump) Decode(decode func(tokens []int32) string) {
	fill := func(runs []DumpedRun) {
		for i := range runs {
			runs[i].Text = decode(runs[i].Tokens)
		}
	}
	for _, s := range d.Sequences {
		fill(s.Runs)
	}
	for _, b := range d.Blocks {
		fill(b.Runs)
	}
}
