package archive

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// maxShift is beyond any run's shift: the span of all positions, and what new tokens inherit.
const maxShift int64 = 1 << 32

// Sequence is a sequence without its blocks, which follow by logical block, then by
// group; and then, if it has tokens, one for each state group.
type Sequence struct {
	Salt     []byte       `json:"salt"`
	Keys     list[Key]    `json:"keys"`
	Label    []byte       `json:"label"`
	Tokens   []int32      `json:"tokens"` // by index, 0 in holes
	Runs     list[[4]int] `json:"runs"`   // index, position, count, shift
	Unedited int          `json:"pristine"`
	Present  list[[]bool] `json:"present"` // by group and logical block

	// These are optional.
	Exact     bool       `json:"exact,omitempty"`
	Remaining int        `json:"remaining,omitempty"` // tokens of its prompt that are still to come
	Kernels   string     `json:"kernels,omitempty"`   // the tier that has computed it
	Grids     list[Grid] `json:"grids,omitempty"`
	Rotation
}

// Grid is the positions of some tokens on several axes.
type Grid struct {
	From    int         `json:"from"`
	Offsets list[[]int] `json:"offsets"`
	Tokens  []int32     `json:"tokens"`
}

// Key is an extra key over a range of indices.
type Key struct {
	From int    `json:"from"`
	To   int    `json:"to"`
	Key  []byte `json:"key"`
}

// DescribeSequence returns the header of a snapshot.
func DescribeSequence(snapshot *private.Snapshot, plan *layout.Plan) *Sequence {
	prompt := &snapshot.Prompt
	s := &Sequence{
		Salt: []byte(prompt.Salt), Label: []byte(prompt.Label), Exact: prompt.Exact, Remaining: prompt.Remaining,
		Tokens: make([]int32, len(snapshot.Tokens)), Unedited: snapshot.Unedited,
		Rotation: Rotation{Rotates: plan.Eviction.Rotate && hasLost(&snapshot.Content, plan)},
	}
	for _, key := range prompt.Keys {
		s.Keys = append(s.Keys, Key{key.From, key.To, []byte(key.Key)})
	}
	for _, grid := range prompt.Grids {
		s.Grids = append(s.Grids, Grid{grid.From, grid.Offsets, grid.Tokens})
	}
	for _, r := range snapshot.Runs {
		copy(s.Tokens[r.Index:], snapshot.Tokens[r.Index:][:r.Count])
		s.Runs = append(s.Runs, [4]int{r.Index, r.Position, r.Count, r.Shift})
	}
	for _, table := range snapshot.Tables {
		present := make([]bool, len(table.IDs))
		for logical, id := range table.IDs {
			present[logical] = id != private.NoBlock
		}
		s.Present = append(s.Present, present)
	}
	return s
}

func (s *Sequence) keys() (keys []messages.Key) {
	keys = slices.Grow(keys, len(s.Keys))
	for _, key := range s.Keys {
		keys = append(keys, messages.Key{From: key.From, To: key.To, Key: string(key.Key)})
	}
	return keys
}

func (s *Sequence) checkKeys() error { return private.CheckKeys(s.keys(), len(s.Tokens)) }

// Snapshot checks the header and returns the sequence, with no holder and no memory in its tables yet.
func (s *Sequence) Snapshot(plan *layout.Plan) (*private.Snapshot, error) {
	if s == nil {
		return nil, errors.New("it holds no sequence")
	}
	if err := s.checkKeys(); err != nil {
		return nil, err
	}
	misfit := func(present []bool) bool { return len(present) != plan.Blocks(len(s.Tokens)) }
	if len(s.Present) != len(plan.Groups) || slices.ContainsFunc(s.Present, misfit) {
		return nil, errors.New("its header is inconsistent: its tables do not fit its tokens")
	}
	if s.Remaining < 0 || s.Remaining > math.MaxInt32 {
		return nil, errors.New("its header is inconsistent: its prompt has an impossible length")
	}
	prompt, err := s.prompt()
	if err == nil {
		err = plan.CheckPrompt(&prompt)
	}
	if err != nil {
		return nil, err
	}
	snapshot := &private.Snapshot{Content: s.content(), Prompt: prompt}
	if fault := contradiction(&snapshot.Content, plan); fault != "" {
		return nil, fmt.Errorf("its header is inconsistent: %s", fault)
	}
	return snapshot, s.checkRotation(&snapshot.Content, plan)
}

func (s *Sequence) prompt() (prompt messages.Prompt, err error) {
	prompt = messages.Prompt{
		Salt: string(s.Salt), Keys: s.keys(), Label: string(s.Label), Exact: s.Exact, Remaining: s.Remaining,
	}
	for _, grid := range s.Grids {
		tokens := append([]int32{}, grid.Tokens...) // never nil, as no prompt could supply them
		prompt.Grids = append(prompt.Grids, messages.Grid{From: grid.From, Offsets: grid.Offsets, Tokens: tokens})
	}
	prompt.Spans, err = private.SpansOf(prompt.Keys)
	return prompt, cmp.Or(err, private.CheckGrids(prompt.Grids))
}

func (s *Sequence) content() private.Content {
	c := private.Content{Tokens: s.Tokens, Unedited: s.Unedited, Tables: make([]private.Table, len(s.Present))}
	for _, r := range s.Runs {
		c.Runs = append(c.Runs, attention.Run{Index: r[0], Position: r[1], Count: r[2], Shift: r[3]})
	}
	for g, present := range s.Present {
		for _, has := range present {
			if has {
				c.Tables[g].Append(0, nil)
			} else {
				c.Tables[g].Append(private.NoBlock, nil)
			}
		}
	}
	return c
}

// contradiction returns what makes content impossible, if anything.
func contradiction(c *private.Content, plan *layout.Plan) string {
	index, position := 0, 0
	for i, r := range c.Runs {
		switch {
		case r.Count < 1 || r.Index < index || r.Count > len(c.Tokens)-r.Index,
			r.Index/plan.BlockSize > plan.Blocks(index):
			return fmt.Sprintf("run %d has impossible indices", i)
		case r.Position < position || r.Count > math.MaxInt32-r.Position:
			return fmt.Sprintf("run %d has impossible positions", i)
		case int64(r.Shift) < -maxShift || int64(r.Shift) > maxShift:
			return fmt.Sprintf("run %d was shifted further than positions reach", i)
		case r.Shift != 0 && !plan.Shiftable:
			return fmt.Sprintf("run %d was shifted, and a layer of the runtime declares no RoPE", i)
		}
		index, position = r.Index+r.Count, r.Position+r.Count-1
	}
	_, next := runs.End(c.Runs)
	switch {
	case index != len(c.Tokens):
		return "its runs end before its tokens"
	case c.Unedited < 0 || c.Unedited > plainPrefix(c):
		return "edited tokens are marked as pristine"
	case runs.KeysMissing(plan, c, next) >= 0:
		return "blocks are missing that the next query needs, and the runtime does not evict them"
	}
	return ""
}

// plainPrefix returns how many leading tokens have their indices for positions, and no shift.
func plainPrefix(c *private.Content) int {
	if len(c.Runs) == 0 || c.Runs[0] != (attention.Run{Count: c.Runs[0].Count}) {
		return 0
	}
	return c.Runs[0].Count
}
