package browser

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// pool is a made-up state of the cache, in the runs that /cache/live sends. The tests of
// llm/server/internal/page check that the server sends the runs of everyUse for such a state.
type pool struct {
	blocks    []blockRun
	sequences []sequence
}

// blockRun is a run of consecutive blocks that are alike. A group or an owner of -1 means none.
type blockRun struct{ length, group, holders, owner int64 }

type sequence struct {
	Number  int    `json:"number"`
	Label   string `json:"label"`
	Own     bool   `json:"own"`
	Length  int    `json:"tokens"`
	Lowest  int    `json:"lowest"`
	Highest int    `json:"highest"`
	Blocks  []byte `json:"blocks"` // for each run, its distance from the end of the one before, and its length
	Last    string `json:"last"`
}

func varints(values ...int64) (packed []byte) {
	for _, value := range values {
		packed = binary.AppendVarint(packed, value)
	}
	return packed
}

// everyUse is a pool with a block of each use.
func everyUse() pool {
	return pool{
		blocks: []blockRun{
			{1, 0, 2, 0}, {1, 0, 3, 0}, {1, 0, 1, 1}, {1, -1, 0, -1},
			{1, 0, 1, 0}, {1, 0, 1, -1}, {1, 0, 0, -1}, {1, -1, 0, -1},
		},
		sequences: []sequence{
			{Number: 1, Label: "r1", Length: 70, Highest: 69, Blocks: varints(0, 2, 2, 1)},
			{Number: 2, Label: "r2", Length: 65, Lowest: 5, Highest: 69, Blocks: varints(0, 3)},
		},
	}
}

const hugePool = 100_000

// scattered is the costliest pool to send and draw: no block is like its neighbour.
func scattered() pool {
	const owners = 64
	p := pool{make([]blockRun, hugePool), make([]sequence, owners)}
	for id := range int64(hugePool) {
		p.blocks[id] = blockRun{length: 1, holders: 1, owner: id % owners}
		s := &p.sequences[id%owners]
		s.Blocks = append(s.Blocks, varints(min(id, owners-1), 1)...)
	}
	for i := range p.sequences {
		p.sequences[i].Number = i
		p.sequences[i].Label = "r" + strconv.Itoa(i)
	}
	return p
}

// freeze makes the site show p within its model's budget, and returns the size of the snapshot.
func (s *site) freeze(t testing.TB, p pool) (jsonBytes int) {
	t.Helper()
	stats, err := s.model.Stats(t.Context())
	require.NoError(t, err)
	var blocks []byte
	for _, run := range p.blocks {
		blocks = append(blocks, varints(run.length, run.group, run.holders, run.owner)...)
		if run.group >= 0 {
			stats.Free -= run.length * int64(stats.Groups[0].BlockBytes)
		}
	}
	config := s.model.Config()
	text, err := json.Marshal(map[string]any{
		"block_size": config.BlockSize, "max_sequences": config.MaxSequences, "stats": stats, "chat": true,
		"generated_tokens": 0, "computed_tokens": 0, "running": 0, "waiting": 0,
		"blocks": blocks, "sequences": p.sequences,
	})
	require.NoError(t, err)
	s.replace("/cache/live", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(text) })
	return len(text)
}
