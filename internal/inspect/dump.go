// Package inspect makes dumps and maps of the cache from the actors' answers. It takes no lease and changes nothing.
package inspect

import (
	"context"
	"maps"
	"slices"

	"github.com/quire/quire/internal/core"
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
	// Holders counts its entries in block tables. With 0 it is only cached, and evictable.
	Holders int          `json:"holders"`
	Runs    []DumpedRun  `json:"runs"`
	State   *DumpedState `json:"state,omitempty"` // in a state group, which has no runs
}

// DumpedState is what a block of state stands for.
type DumpedState struct {
	Tokens int      `json:"tokens"` // that it has taken in; 0 while a step is writing it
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

// NewDump returns all that is in the cache under the salts that a filter selects.
func NewDump(ctx context.Context, rt *core.Runtime, filter private.SaltFilter) (*Dump, error) {
	sequences, err := inspectAll(ctx, rt)
	if err != nil {
		return nil, err
	}
	sequences = slices.DeleteFunc(sequences, func(s *private.Inspected) bool { return !filter.Selects(s.Salt) })
	pool, err := private.Ask[private.Blocks](ctx, rt.Pool, &private.ListBlocks{Filter: filter})
	if err != nil {
		return nil, err
	}

	d := &Dump{
		BlockSize: rt.Plan.BlockSize, Stats: pool.Stats, Tokens: countTokens(rt.Plan, sequences),
		Sequences: []DumpedSequence{}, Blocks: []DumpedBlock{},
	}
	uses := blockUses{map[private.BlockID][]DumpedRun{}, map[private.BlockID]DumpedState{}}
	for _, s := range sequences {
		d.Sequences = append(d.Sequences, uses.addSequence(s, d.BlockSize))
	}
	for id, block := range pool.Blocks {
		if block.Group >= 0 {
			d.Blocks = append(d.Blocks, uses.describe(private.BlockID(id), block, block.Group >= len(rt.Plan.Groups)))
		}
	}
	return d, nil
}

// blockUses is what the sequences have in each block.
type blockUses struct {
	runs   map[private.BlockID][]DumpedRun
	states map[private.BlockID]DumpedState
}

func (u blockUses) addSequence(s *private.Inspected, blockSize int) DumpedSequence {
	dumped, label := DumpedSequence{Description: s.Description, Runs: []DumpedRun{}}, s.Description.Label
	for piece := range runs.Pieces(s.Runs, 0, len(s.Tokens), blockSize) {
		tokens := slices.Clip(s.Tokens[piece.Index:][:piece.Count])
		run := DumpedRun{Position: piece.Position, Slot: piece.Index % blockSize, Tokens: tokens}
		owned := run
		owned.Owners = []string{label}
		for _, table := range s.Tables {
			id := table.IDs[piece.Index/blockSize]
			run.Blocks = append(run.Blocks, int(id))
			u.runs[id] = append(u.runs[id], owned)
		}
		dumped.Runs = append(dumped.Runs, run)
	}
	for _, id := range s.State.IDs {
		dumped.State = append(dumped.State, int(id))
		u.states[id] = DumpedState{Tokens: s.Description.Length, Owners: append(u.states[id].Owners, label)}
	}
	return dumped
}

func (u blockUses) describe(id private.BlockID, block private.Block, isState bool) DumpedBlock {
	dumped := DumpedBlock{Number: int(id), Group: block.Group, Holders: block.Holders, Runs: []DumpedRun{}}
	cached := len(block.Published) > 0
	if isState {
		dumped.State = new(u.states[id])
		if cached {
			dumped.State.Cached, dumped.State.Tokens = true, block.Position+len(block.Published)
		}
		return dumped
	}
	all := u.runs[id]
	if cached {
		all = append(all, DumpedRun{Position: block.Position, Tokens: block.Published, Cached: true})
	}
	dumped.Runs = overlay(all)
	return dumped
}

// overlay cuts the runs in a block wherever one begins or ends, and joins those
// that put the same slots at the same positions.
func overlay(all []DumpedRun) []DumpedRun {
	joined, edges := []DumpedRun{}, map[int]bool{}
	for _, run := range all {
		edges[run.Slot], edges[run.Slot+len(run.Tokens)] = true, true
	}
	cuts := slices.Sorted(maps.Keys(edges))
	for i := 1; i < len(cuts); i++ {
		joined = append(joined, joinWithin(all, cuts[i-1], cuts[i])...)
	}
	return joined
}

// joinWithin returns one run for each position at which some runs have a range of slots.
func joinWithin(all []DumpedRun, from, to int) (joined []DumpedRun) {
	for _, run := range all {
		skip := from - run.Slot
		if skip < 0 || skip >= len(run.Tokens) {
			continue
		}
		position := run.Position + skip
		at := slices.IndexFunc(joined, func(r DumpedRun) bool { return r.Position == position })
		if at < 0 {
			at = len(joined)
			joined = append(joined, DumpedRun{Position: position, Slot: from, Tokens: run.Tokens[skip : skip+to-from]})
		}
		joined[at].Owners = append(joined[at].Owners, run.Owners...)
		joined[at].Cached = joined[at].Cached || run.Cached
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
