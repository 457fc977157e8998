package actors_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

func declaring(layers ...messages.Layer) func(*actors.Config) {
	return func(c *actors.Config) { c.Layers = layers }
}

func TestLatentAndSharedLayersStoreNothingTwice(t *testing.T) {
	latent := messages.Layer{Heads: 2, KVHeads: 1, KeyDim: 576, ValueDim: 512, Latent: true}
	reader := latent
	reader.SharesKV, reader.Heads, reader.SoftCap = new(0), 1, 2
	r := start(t, 512, declaring(latent, reader), func(c *actors.Config) { c.BlockSize = 32 })
	require.EqualValues(t, 64*576*2, r.Bytes(64))
	s := r.fill(count(0, 35)...)

	step := r.begin(s.with(1))
	query, output := messages.Rows{Data: make([]float32, 576)}, messages.Rows{Data: make([]float32, 512)}
	require.ErrorContains(t, step.Attend(1, query, messages.Rows{}, messages.Rows{}, output), "has not stored yet")
	r.attend(step, s.with(1))
	require.ErrorContains(t, step.Attend(1, query, query, messages.Rows{}, output), "but must be empty")
}

func TestBadSharingIsRefused(t *testing.T) {
	owner := messages.Layer{Heads: 2, KeyDim: 8}
	for message, reader := range map[string]messages.Layer{
		"layer 1, which is no earlier layer": {Heads: 2, KeyDim: 8, SharesKV: new(1)},
		"declares 1×8+8 for that layer's":    {Heads: 1, KeyDim: 8, SharesKV: new(0)},
		`its kind is "window 4"`:             {Heads: 2, KeyDim: 8, Window: 4, SharesKV: new(0)},
		"another RoPE": {
			Heads: 2, KeyDim: 8, SharesKV: new(0), RoPE: &messages.RoPE{Frequencies: []float64{1}},
		},
	} {
		_, err := actors.Start(actors.Config{Layers: []messages.Layer{owner, reader}, Blocks: 4})
		require.ErrorContains(t, err, message)
	}
}

func TestASavedSequenceKnowsItsKindsOfAttention(t *testing.T) {
	rope := &messages.RoPE{Frequencies: []float64{1}, Offset: 4}
	plain := messages.Layer{Heads: 1, KeyDim: 8, ValueDim: 4, RoPE: rope}
	var file bytes.Buffer
	require.NoError(t, start(t, 16, declaring(plain, plain)).openPrompt(messages.Prompt{}).Save(t.Context(), &file, ""))
	for message, change := range map[string]func(*messages.Layer){
		"soft cap":        func(l *messages.Layer) { l.SoftCap = 30 },
		"latent":          func(l *messages.Layer) { l.Latent = true },
		"sharing layer 0": func(l *messages.Layer) { l.SharesKV = new(0) },
		"another RoPE":    func(l *messages.Layer) { l.RoPE = &messages.RoPE{Frequencies: rope.Frequencies} },
	} {
		other := plain
		change(&other)
		_, err := start(t, 16, declaring(plain, other)).Restore(t.Context(), bytes.NewReader(file.Bytes()), "")
		require.ErrorContains(t, err, message)
	}
}

// inHalves stores a layer, and then attends for each row by itself.
type inHalves struct{ *actors.Step }

func (s inHalves) AttendWith(m messages.Attend) error {
	if err := s.Attend(m.Layer, messages.Rows{}, m.Key, m.Value, messages.Rows{}); err != nil {
		return err
	}
	rows := len(s.Positions())
	queries := slices.Collect(slices.Chunk(m.Query.Data, len(m.Query.Data)/rows))
	outputs := slices.Collect(slices.Chunk(m.Output.Data, len(m.Output.Data)/rows))
	for row := range rows {
		one := messages.Attend{Layer: m.Layer, Only: []int{row}}
		one.Query.Data, one.Output.Data = queries[row], outputs[row]
		if err := s.Step.AttendWith(one); err != nil {
			return err
		}
	}
	return s.Step.AttendWith(messages.Attend{Layer: m.Layer, Only: []int{}})
}

func TestStoringAndAttendingApartChangesNoBit(t *testing.T) {
	r := start(t, 64)
	inputs := []input{r.fill(1, 2, 3).with(4, 5), r.openPrompt(withImage(count(0, 15))).with(count(0, 15)...)}
	whole := r.begin(inputs...)
	want := r.attend(whole, inputs...)
	whole.Abort()
	halves := r.begin(inputs...)
	require.Equal(t, want, r.attend(inHalves{halves}, inputs...))
	require.ErrorContains(t, halves.AttendWith(messages.Attend{Only: []int{3, 3}}), "entry 1 of Only is 3")
	require.NoError(t, halves.Commit())

	scored, err := r.Begin(t.Context(), []actors.Input{{Sequence: inputs[0].Sequence, Tokens: []int32{1}, Scored: 1}})
	require.NoError(t, err)
	defer scored.Abort()
	require.ErrorContains(t, scored.AttendWith(messages.Attend{Only: []int{0}}), "layer 0 is scored")
}

func TestAPathOfATreeIsAsIfItHadBeenDecoded(t *testing.T) {
	r, ctx := start(t, 64, rotary), t.Context()
	s, mate := r.fill(count(0, 7)...), r.fill(9)
	plain := s.fork()
	tree := actors.Input{Sequence: s.Sequence, Tokens: count(10, 6), Parents: []int{-1, 0, 0, -1, 2, 4}}
	begin := func() *actors.Step {
		step, err := r.Begin(ctx, []actors.Input{{Sequence: mate.Sequence, Tokens: []int32{1, 2}}, tree})
		require.NoError(t, err)
		require.Equal(t, []int{1, 2, 7, 8, 8, 7, 9, 10}, step.Positions())
		batch := []naive.Growth{{Sequence: mate.model.With([]int32{1, 2}), New: 2}}
		batch = append(batch, s.model.Branches(tree.Tokens, tree.Parents)...)
		for layer := range r.layers {
			require.NoError(t, errorOf(naive.Attend(step, r.layers, r.typ, layer, batch...)))
		}
		return step
	}
	require.ErrorContains(t, begin().Commit(), "name the path to keep")
	require.NoError(t, begin().CommitFirst([]int{1, 6}))

	path := []int32{10, 12, 14, 15}
	s.model = s.model.With(path)
	plain.add(path...)
	require.Equal(t, plain.add(1), s.add(1))

	tree.Positions = make([]int, 6)
	require.ErrorContains(t, errorOf(r.Begin(ctx, []actors.Input{tree})), "takes no positions")
}

func TestCrossAttentionGoesOverAnotherRuntime(t *testing.T) {
	encoder, ctx := start(t, 64), t.Context()
	decoder := start(t, 64, rotary, func(c *actors.Config) { c.Sources = encoder.Runtime })
	source := encoder.run(withImage(count(0, 14)))
	keyed := messages.Prompt{Keys: []messages.Key{{To: messages.End, Key: "the source's hash"}}}
	first, second, alone := decoder.openPrompt(keyed), decoder.openPrompt(keyed), decoder.openPrompt(messages.Prompt{})

	batch := []actors.Input{{Sequence: alone.Sequence, Tokens: []int32{1}, Source: source.Sequence}}
	require.ErrorContains(t, errorOf(decoder.Begin(ctx, batch)), "needs a Key from 0 to End")
	batch[0].Source = first.Sequence
	require.ErrorContains(t, errorOf(decoder.Begin(ctx, batch)), "another runtime than Config.Sources")

	step, err := decoder.Begin(ctx, []actors.Input{
		{Sequence: first.Sequence, Tokens: []int32{1, 2}, Source: source.Sequence},
		{Sequence: alone.Sequence, Tokens: []int32{3}},
		{Sequence: second.Sequence, Tokens: []int32{4}, Source: source.Sequence},
	})
	require.NoError(t, err)
	growths := []naive.Growth{
		{Sequence: first.model.With([]int32{1, 2}), New: 2, Source: source.model},
		{Sequence: alone.model.With([]int32{3}), New: 1},
		{Sequence: second.model.With([]int32{4}), New: 1, Source: source.model},
	}
	source.truncate(2) // The step keeps the source as it was.
	source.Close()
	require.NoError(t, encoder.Forget(ctx))
	encoder.fill(count(100, 200)...).Close()
	for layer := range encoder.layers {
		require.NoError(t, naive.Cross(step, encoder.layers, encoder.typ, layer, growths...))
	}
	require.ErrorContains(t, step.AttendWith(messages.Attend{Layer: 2, Cross: true}), "has no layer 2")

	require.NoError(t, encoder.Close())
	require.ErrorIs(t, naive.Cross(step, encoder.layers, encoder.typ, 0, growths...), messages.ErrClosed)
	step.Abort()
}

func TestOnlyAnExactSourceThatIsNamedLetsTokensIntoTheCache(t *testing.T) {
	keyed := messages.Prompt{Tokens: count(0, 9), Keys: []messages.Key{{To: messages.End, Key: "the source's hash"}}}
	decode := func(r *rig, prompt messages.Prompt, source *tracked) *tracked {
		s := r.openPrompt(prompt)
		in := actors.Input{Sequence: s.Sequence, Tokens: prompt.Tokens, Source: source.Sequence}
		step := must(r.Begin(t.Context(), []actors.Input{in}))
		r.attend(step, s.with(prompt.Tokens...))
		require.NoError(t, step.Commit())
		return s
	}
	r := start(t, 64)
	edited := r.fill(count(50, 6)...)
	require.NoError(t, errorOf(edited.Remove(t.Context(), 1, 2)))
	decode(r, keyed, edited).Close()
	decode(r, keyed, r.fill(count(50, 6)...)).Close() // It has reused nothing, or the outputs would be wrong.
	require.Equal(t, 8, r.openPrompt(keyed).Reused())

	uncached := start(t, 64, withoutPrefixCache)
	var file bytes.Buffer
	unkeyed := decode(uncached, messages.Prompt{Tokens: keyed.Tokens}, uncached.fill(1))
	require.NoError(t, unkeyed.Save(t.Context(), &file, ""))
	must(r.Restore(t.Context(), &file, "")).Close()
	require.Zero(t, r.reuse(keyed.Tokens...))
}

func TestRowsWithoutASourceGetZerosInAnyBatch(t *testing.T) {
	r := start(t, 16)
	s := r.fill(1, 2)
	growth := naive.Growth{Sequence: s.model.With([]int32{3}), New: 1}
	require.NoError(t, naive.Cross(r.begin(s.with(3)), r.layers, r.typ, 0, growth))
}

func TestNoTwoRuntimesShareAPID(t *testing.T) {
	require.NotEqual(t, start(t, 4).fill(1).PID().Id, start(t, 4).fill(1).PID().Id)
}
