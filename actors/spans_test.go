package actors_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// rotary declares a full layer and a window, whose tokens can be shifted.
func rotary(c *actors.Config) {
	rope := &messages.RoPE{Frequencies: []float64{0.3}}
	c.Type, c.Layers = asm.F32, []messages.Layer{
		{Heads: 2, KeyDim: 4, RoPE: rope}, {Heads: 1, KeyDim: 4, Window: 3, RoPE: rope},
	}
}

func withImage(tokens []int32) messages.Prompt {
	return messages.Prompt{Tokens: tokens, Spans: []messages.Range{{From: 2, To: 14}}}
}

func requireCut(t *testing.T, err error, length int) {
	t.Helper()
	var refusal *messages.SpanError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, messages.SpanError{Span: messages.Range{From: 2, To: 14}, Length: length}, *refusal)
}

func TestAHitTakesAllOfASpanOrNone(t *testing.T) {
	dir := t.TempDir()
	folder := func(c *actors.Config) { c.CacheDir, c.Identity = dir, "model" }
	r := start(t, 64, folder)
	r.run(withImage(count(0, 20))).Close()
	lateChange := slices.Concat(count(0, 13), count(50, 7))
	lateKey := withImage(count(0, 20))
	lateKey.Keys = []messages.Key{{From: 13, To: 14, Key: "another image"}}
	for range 2 { // from memory, and then from the folder
		for i, example := range []struct {
			prompt messages.Prompt
			reused int
		}{
			{withImage(count(0, 20)), 19},
			{withImage(count(0, 15)), 14},
			{withImage(count(0, 14)), 2}, // The last token must be computed, and so must its span.
			{withImage(lateChange), 2},
			{lateKey, 2},
			{messages.Prompt{Tokens: count(0, 20)}, 2},
			{messages.Prompt{Tokens: count(0, 20), Spans: []messages.Range{{From: 2, To: 13}}}, 2},
		} {
			reuse, err := r.Explain(t.Context(), example.prompt)
			require.NoError(t, err)
			require.Equal(t, example.reused, reuse.Tokens, "example %d", i)
		}
		require.NoError(t, r.Close())
		r = start(t, 64, folder)
	}

	// The three images begin alike, and must share no block all the same.
	r.run(withImage(lateChange)).Close()
	r.run(lateKey).Close()
	for _, prompt := range []messages.Prompt{withImage(lateChange), lateKey, withImage(count(0, 20))} {
		require.Equal(t, 19, r.run(prompt).Reused())
	}
}

func TestNothingEndsInsideASpan(t *testing.T) {
	r, ctx := start(t, 64, rotary, func(c *actors.Config) { c.KeepWindows = true }), t.Context()
	s := r.openPrompt(withImage(count(0, 20)))
	requireCut(t, errorOf(r.tryBegin(s.with(count(0, 9)...))), 9)
	requireCut(t, errorOf(r.Fit(ctx, []actors.Input{{Sequence: s.Sequence, Tokens: count(0, 9)}})), 9)
	require.ErrorContains(t, errorOf(r.tryBegin(s.with(count(1, 14)...))), "the step has other tokens there")

	step := r.begin(s.with(count(0, 16)...))
	r.attend(step, s.with(count(0, 16)...))
	requireCut(t, step.CommitFirst([]int{13}), 13)

	s.add(0, 1)
	room, err := s.Room(ctx)
	require.NoError(t, err)
	require.Greater(t, room, 12)
	require.ErrorContains(t, errorOf(s.Remove(ctx, 0, 1)), "reach to token 13")
	require.ErrorContains(t, errorOf(s.Shift(ctx, 0, messages.End, 1)), "reach to token 13")
	skipping := actors.Input{Sequence: s.Sequence, Tokens: []int32{2}, Positions: []int{9}}
	require.ErrorContains(t, errorOf(r.Begin(ctx, []actors.Input{skipping})), "reach to token 13")

	first := s.add(count(2, 18)...)
	requireCut(t, errorOf(s.Truncate(ctx, 5)), 5)
	requireCut(t, errorOf(s.Remove(ctx, 13, messages.End)), 13)
	s.truncate(2)
	require.Equal(t, first, s.add(count(2, 18)...))

	// Behind the span all edits work, and it is still a span if the sequence is cut back to before it.
	require.ErrorContains(t, errorOf(s.Shift(ctx, 0, messages.End, 1)), "the nearest position that would work is 14")
	require.ErrorContains(t, errorOf(s.CopyTo(ctx, r.fill(1).Sequence, 1, 10)), "with spans or grids")
	require.NoError(t, errorOf(s.Remove(ctx, 14, 16)))
	require.NoError(t, errorOf(s.Shift(ctx, 16, messages.End, -2)))
	requireCut(t, errorOf(s.Truncate(ctx, 10)), 10)
	s.truncate(2)
	require.Equal(t, first, s.add(count(2, 18)...))
}

func TestTheNearestCutLiesOutsideSpans(t *testing.T) {
	r := start(t, 64, rotary)
	s := r.run(withImage(count(0, 15)))
	var pruned *messages.PrunedError
	require.ErrorAs(t, errorOf(s.Truncate(t.Context(), 2)), &pruned)
	require.Contains(t, []int{0, 14}, pruned.Nearest)
	s.truncate(pruned.Nearest)
}

func TestATreeStopsShortOfASpan(t *testing.T) {
	r := start(t, 64)
	tree := actors.Input{Sequence: r.openPrompt(withImage(count(0, 15))).Sequence, Tokens: count(0, 4)}
	tree.Parents = []int{-1, 0, 1, 0}
	require.ErrorContains(t, errorOf(r.Begin(t.Context(), []actors.Input{tree})), "a tree cannot reach into the span")
	tree.Parents = []int{-1, 0, 0, -1}
	step, err := r.Begin(t.Context(), []actors.Input{tree})
	require.NoError(t, err)
	step.Abort()
}

func TestASpanStillToComeSurvivesSavingAndSuspending(t *testing.T) {
	r, ctx := start(t, 64, rotary), t.Context()
	s := r.openPrompt(withImage(count(0, 20)))
	s.add(0)
	var file bytes.Buffer
	require.NoError(t, s.Save(ctx, &file, "model"))
	restored, err := r.Restore(ctx, &file, "model")
	require.NoError(t, err)
	prompt, err := restored.Suspend(ctx)
	require.NoError(t, err)
	require.Equal(t, withImage(nil).Spans, prompt.Spans)
	resumed, err := r.Resume(ctx, prompt)
	require.NoError(t, err)
	defer resumed.Close()
	require.Equal(t, s.add(count(1, 19)...), (&tracked{resumed, r, s.model.First(1)}).add(count(1, 19)...))
}

// The expected positions follow Qwen2-VL's get_rope_index, for an image of 1 × 2 × 3 after two tokens.
func TestGridsGivePositionsOnEveryAxis(t *testing.T) {
	r, ctx := start(t, 64, rotary, func(c *actors.Config) { c.KeepWindows = true }), t.Context()
	wide := messages.Grid{From: 2, Offsets: [][]int{{0, 0, 0, 0, 0, 0}, {0, 0, 0, 1, 1, 1}, {0, 1, 2, 0, 1, 2}}}
	prompt := messages.Prompt{Tokens: count(0, 12), Grids: []messages.Grid{wide}}
	s, text := r.openPrompt(prompt), r.openPrompt(messages.Prompt{})
	step := r.begin(text.with(7), s.with(count(0, 10)...))
	require.Equal(t, []int{0, 0, 1, 2, 2, 2, 2, 2, 2, 5, 6}, step.AxisPositions(0))
	require.Equal(t, []int{0, 0, 1, 2, 2, 2, 3, 3, 3, 5, 6}, step.AxisPositions(1))
	require.Equal(t, []int{0, 0, 1, 2, 3, 4, 2, 3, 4, 5, 6}, step.AxisPositions(2))
	require.Equal(t, []int{0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, step.Positions())
	step.Abort()
	s.add(prompt.Tokens...)

	require.Equal(t, 11, r.openPrompt(prompt).Reused())
	tall := messages.Grid{From: 2, Offsets: [][]int{wide.Offsets[0], {0, 0, 1, 1, 2, 2}, {0, 1, 0, 1, 0, 1}}}
	require.Equal(t, 2, r.openPrompt(messages.Prompt{Tokens: prompt.Tokens, Grids: []messages.Grid{tall}}).Reused())

	for _, err := range []error{
		errorOf(s.Remove(ctx, 0, 1)), errorOf(s.Remove(ctx, 7, 9)), errorOf(s.Shift(ctx, 7, messages.End, 1)),
		errorOf(s.Shift(ctx, 8, messages.End, -1)), errorOf(s.Divide(ctx, 0, messages.End, 2)),
	} {
		require.ErrorContains(t, err, "the nearest position that would work is 8")
	}
	require.ErrorContains(t, errorOf(s.CopyTo(ctx, text.Sequence, 8, 10)), "with spans or grids")

	// Text never gets the positions of an image that was cut off, nor is its prompt found without the grid.
	cut := s.fork()
	cut.truncate(3)
	require.ErrorContains(t, errorOf(r.tryBegin(cut.with(50))), "are a grid of the prompt")
	suspended, err := s.fork().Suspend(ctx)
	require.NoError(t, err)
	suspended.Grids = nil
	require.Equal(t, 2, r.openPrompt(suspended).Reused())

	// A context shift behind the image moves the text alike on every axis.
	require.NoError(t, errorOf(s.Remove(ctx, 8, 10)))
	require.NoError(t, errorOf(s.Shift(ctx, 10, messages.End, -2)))
	require.Equal(t, []int{7}, r.begin(s.with(1)).AxisPositions(1))
}

func TestBadSpansAndGridsAreRefused(t *testing.T) {
	rotating, err := eviction.Preset("snapkv", blockSize)
	require.NoError(t, err)
	rotating.Rotate = true
	r := start(t, 64, rotary, func(c *actors.Config) { c.Eviction = rotating })
	one := [][]int{{0, 0}}
	for message, prompt := range map[string]messages.Prompt{
		"ends at 9, beyond its 8 tokens":   {Spans: []messages.Range{{To: 9}}},
		"span 1 of the prompt covers [2,":  {Spans: []messages.Range{{To: 3}, {From: 2, To: 5}}},
		"span 0 of the prompt covers [-1,": {Spans: []messages.Range{{From: -1, To: 3}}},
		"has 0 axes":                       {Grids: []messages.Grid{{}}},
		"has 1 offsets on axis 1":          {Grids: []messages.Grid{{Offsets: [][]int{{0, 0}, {0}}}}},
		"has an offset outside":            {Grids: []messages.Grid{{Offsets: [][]int{{-1}}}}},
		"grid 1 of the prompt starts at 1": {Grids: []messages.Grid{{Offsets: one}, {From: 1, Offsets: one}}},
		"ends at 9, beyond":                {Grids: []messages.Grid{{From: 7, Offsets: one}}},
		"with grids must be Exact":         {Grids: []messages.Grid{{Offsets: one}}},
	} {
		prompt.Tokens = count(0, 8)
		require.ErrorContains(t, errorOf(r.Open(t.Context(), prompt)), message)
	}
}
