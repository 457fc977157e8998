package page_test

import (
	"encoding/binary"
	"encoding/json"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server/internal/page"
)

func openModel(t testing.TB, config llm.Config) *llm.Model {
	t.Helper()
	config.Model = "../../../testdata/llama"
	config.Workers = 1
	model, err := llm.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func snapshotJSON(t testing.TB, model *llm.Model, viewer page.Viewer) []byte {
	t.Helper()
	blocks, err := model.BlockMap(t.Context(), page.LastTokens)
	require.NoError(t, err)
	text, err := json.Marshal(page.Snapshot(model, blocks, model.Counters(), viewer))
	require.NoError(t, err)
	return text
}

var everyone = page.Viewer{Owns: func(string) bool { return false }, Sees: func(string) bool { return true }}

func TestASnapshotSaysNothingOfCachedTokens(t *testing.T) {
	var snapshots []string
	for _, first := range []int32{10, 20} {
		model := openModel(t, llm.Config{CacheBlocks: 8, BlockSize: 4})
		prompt := []int32{first, first, first, first, first}
		_, err := model.Generate(t.Context(), llm.Request{Tokens: prompt, MaxTokens: 1})
		require.NoError(t, err)
		snapshots = append(snapshots, string(snapshotJSON(t, model, everyone)))
	}
	require.Contains(t, snapshots[0], `"blocks":"BAAAAQ=="`, "2 blocks of group 0, with no holder and no owner")
	require.Equal(t, snapshots[0], snapshots[1])
}

func varints(values ...int64) (packed []byte) {
	for _, value := range values {
		packed = binary.AppendVarint(packed, value)
	}
	return packed
}

// The tests in e2e/browser check what the page makes of these same runs.
func TestASnapshotHasTheRunsThatThePageReads(t *testing.T) {
	const markup = `<script>alert(1)</script>`
	model := openModel(t, llm.Config{CacheBlocks: 8})
	last, err := model.Tokenizer().Encode(markup)
	require.NoError(t, err)
	text, err := json.Marshal(page.Snapshot(model, &actors.BlockMap{
		Blocks: []actors.MappedBlock{
			{Holders: 2}, {Holders: 3}, {Holders: 1, Owner: 1}, {Group: -1, Owner: -1},
			{Holders: 1}, {Holders: 1, Owner: -1}, {Owner: -1}, {Group: -1, Owner: -1},
		},
		Sequences: []actors.MappedSequence{
			{Number: 1, Label: "r1", Length: 70, Highest: 69, Blocks: []int32{0, 1, 4}, Last: last},
			{Number: 2, Label: "r2", Length: 65, Lowest: 5, Highest: 69, Blocks: []int32{0, 1, 2}},
		},
	}, llm.Counters{}, everyone))
	require.NoError(t, err)

	type sequence struct {
		Number, Tokens, Lowest, Highest int
		Label, Last                     string
		Blocks                          []byte
	}
	var got struct {
		Blocks    []byte
		Sequences []sequence
	}
	require.NoError(t, json.Unmarshal(text, &got))
	require.Equal(t, varints(
		1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 1, 1, 1, -1, 0, -1,
		1, 0, 1, 0, 1, 0, 1, -1, 1, 0, 0, -1, 1, -1, 0, -1,
	), got.Blocks)
	require.Contains(t, got.Sequences[0].Last, markup)
	got.Sequences[0].Last = ""
	require.Equal(t, []sequence{
		{Number: 1, Label: "r1", Tokens: 70, Highest: 69, Blocks: varints(0, 2, 2, 1)},
		{Number: 2, Label: "r2", Tokens: 65, Lowest: 5, Highest: 69, Blocks: varints(0, 3)},
	}, got.Sequences)
}

func TestLastTokensHaveOnlyWholeCharacters(t *testing.T) {
	model := openModel(t, llm.Config{CacheBlocks: 8})
	tokens, err := model.Tokenizer().EncodeBare("🙂مرحبا🙂")
	require.NoError(t, err)
	m := &actors.BlockMap{Sequences: []actors.MappedSequence{{Last: tokens[1 : len(tokens)-1]}}}
	text, err := json.Marshal(page.Snapshot(model, m, llm.Counters{}, everyone))
	require.NoError(t, err)
	require.Contains(t, string(text), `"last":"مرحبا"`)
}

func TestScatteredBlocksTakeUnderTenBytesEach(t *testing.T) {
	const blocks, owners = 100_000, 64
	m := actors.BlockMap{Sequences: make([]actors.MappedSequence, owners)}
	for id := range int32(blocks) {
		m.Blocks = append(m.Blocks, actors.MappedBlock{Holders: 1, Owner: id % owners})
		s := &m.Sequences[id%owners]
		s.Label = "r" + strconv.Itoa(int(id%owners))
		s.Blocks = append(s.Blocks, id)
	}
	text, err := json.Marshal(page.Snapshot(openModel(t, llm.Config{CacheBlocks: 8}), &m, llm.Counters{}, everyone))
	require.NoError(t, err)
	require.Less(t, len(text), 10*blocks)
}

// BenchmarkFullPool compares the ways to look at 100,000 cached blocks.
func BenchmarkFullPool(b *testing.B) {
	const blocks, blocksPerPrompt = 100_000, 50
	model := openModel(b, llm.Config{CacheBlocks: blocks, BlockSize: 4})
	for i := range blocks / blocksPerPrompt {
		prompt := make([]int32, 4*blocksPerPrompt)
		prompt[0], prompt[1] = int32(i%256), int32(i/256)
		_, err := model.Generate(b.Context(), llm.Request{Tokens: prompt, MaxTokens: 1})
		require.NoError(b, err)
	}
	stats, err := model.Stats(b.Context())
	require.NoError(b, err)
	require.Equal(b, blocks, stats.Groups[0].Evictable)

	b.Run("snapshot", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(float64(len(snapshotJSON(b, model, everyone))), "JSON-bytes")
		}
	})
	b.Run("dump", func(b *testing.B) {
		for b.Loop() {
			_, err := model.Dump(b.Context())
			require.NoError(b, err)
		}
	})
}
