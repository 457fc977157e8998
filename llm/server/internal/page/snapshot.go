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
	Chat            bool           `json:"chat"` // whether the model has a chat template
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
	Own     bool    `json:"own,omitempty"` // whether it is of the viewer's request
	Length  int     `json:"tokens"`
	Lowest  int     `json:"lowest"`
	Highest int     `json:"highest"`
	Blocks  []byte  `json:"blocks"`         // from packNumbers
	Last    *string `json:"last,omitempty"` // only if the viewer may see it
}

// Viewer says, by a sequence's label, whether it is the viewer's own and whether the viewer may see its tokens.
type Viewer struct{ Owns, Sees func(label string) bool }

// Snapshot returns what the page polls, to be sent as JSON. It has the last tokens
// of the sequences that the viewer may see, and no others.
func Snapshot(model *llm.Model, m *actors.BlockMap, counters llm.Counters, viewer Viewer) any {
	shot := &snapshot{
		BlockSize: m.BlockSize, MaxSequences: model.Config().MaxSequences, Stats: m.Stats,
		Chat:            model.Tokenizer() != nil && model.Tokenizer().HasTemplate(),
		GeneratedTokens: counters.GeneratedTokens, ComputedTokens: counters.ComputedTokens,
		Running: counters.Running, Waiting: counters.Waiting,
		Blocks: packBlocks(m.Blocks), Sequences: make([]sequence, len(m.Sequences)),
	}
	for i, s := range m.Sequences {
		shot.Sequences[i] = sequence{
			Number: s.Number, Label: s.Label, Own: viewer.Owns(s.Label), Length: s.Length,
			Lowest: s.Lowest, Highest: s.Highest, Blocks: packNumbers(s.Blocks),
		}
		if viewer.Sees(s.Label) {
			shot.Sequences[i].Last = new(text(model.Tokenizer(), s.Last))
		}
	}
	return shot
}

func text(t *tokenizer.Tokenizer, tokens []int32) string {
	if t == nil {
		return strings.Trim(fmt.Sprint(tokens), "[]")
	}
	return strings.Trim(t.Excerpt(tokens), "\ufffd") // Either end may cut a character.
}
