package page

import (
	"fmt"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

// LastTokens is how many of a sequence's tokens the page shows.
const LastTokens = 8

// snapshot is read by static/snapshot.js.
type snapshot struct {
	BlockSize       int            `json:"block_size"`
	MaxSequences    int            `json:"max_sequences"`
	Stats           messages.Stats `json:"stats"`
	GeneratedTokens int64          `json:"generated_tokens"`
	ComputedTokens  int64          `json:"computed_tokens"`
	Running         int64          `json:"running"`
	Waiting         int64          `json:"waiting"`
	Blocks          []byte         `json:"blocks"` // from packBlocks
	Sequences       []sequence     `json:"sequences"`
}

type sequence struct {
	Number  int     `json:"number"`
	Label   string  `json:"label"`
	Length  int     `json:"tokens"`
	Lowest  int     `json:"lowest"`
	Highest int     `json:"highest"`
	Blocks  []byte  `json:"blocks"`         // from packNumbers
	Last    *string `json:"last,omitempty"` // only if the viewer may see it
}

// Snapshot returns what the page polls, to be sent as JSON. It has the last tokens
// of the sequences whose labels are visible, and no others.
func Snapshot(model *llm.Model, m *actors.BlockMap, counters llm.Counters, visible func(label string) bool) any {
	shot := &snapshot{
		BlockSize: m.BlockSize, MaxSequences: model.Config().MaxSequences, Stats: m.Stats,
		GeneratedTokens: counters.GeneratedTokens, ComputedTokens: counters.ComputedTokens,
		Running: counters.Running, Waiting: counters.Waiting,
		Blocks: packBlocks(m.Blocks), Sequences: make([]sequence, len(m.Sequences)),
	}
	for i, s := range m.Sequences {
		shot.Sequences[i] = sequence{
			Number: s.Number, Label: s.Label, Length: s.Length,
			Lowest: s.Lowest, Highest: s.Highest, Blocks: packNumbers(s.Blocks),
		}
		if visible(s.Label) {
			shot.Sequences[i].Last = new(text(model.Tokenizer(), s.Last))
		}
	}
	return shot
}

func text(t *tokenizer.Tokenizer, tokens []int32) string {
	if t == nil {
		return strings.Trim(fmt.Sprint(tokens), "[]")
	}
	return t.Excerpt(tokens)
}
