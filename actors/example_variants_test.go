package actors_test

import (
	"context"
	"fmt"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// In these examples queries and keys are zeros, so a token's output is the mean of the values that it sees.

func must[T any](value T, err error) T {
	check(err)
	return value
}

func oneHead(sources *actors.Runtime) *actors.Runtime {
	layers := []messages.Layer{{Heads: 1, KeyDim: 1}}
	return must(actors.Start(actors.Config{Layers: layers, Blocks: 8, Sources: sources}))
}

func zeros(n int) messages.Rows { return messages.Rows{Data: make([]float32, n)} }

// means attends in layer 0, with a value for each row.
func means(step *actors.Step, values ...float32) []float32 {
	output := zeros(len(values))
	check(step.Attend(0, zeros(len(values)), zeros(len(values)), messages.Rows{Data: values}, output))
	return output.Data
}

// An image's tokens see each other both ways, and have positions on several axes.
func Example_image() {
	ctx, rt := context.Background(), oneHead(nil)
	defer func() { _ = rt.Close() }()
	prompt := messages.Prompt{
		Tokens: []int32{1, 9, 9, 9, 9, 2},
		Keys:   []messages.Key{{From: 1, To: 5, Key: "the image's hash"}},
		Spans:  []messages.Range{{From: 1, To: 5}},
		Grids:  []messages.Grid{{From: 1, Offsets: [][]int{{0, 0, 1, 1}, {0, 1, 0, 1}}}},
	}
	step := must(rt.Begin(ctx, []actors.Input{{Sequence: must(rt.Open(ctx, prompt)), Tokens: prompt.Tokens}}))
	fmt.Println("rows", step.AxisPositions(0), "columns", step.AxisPositions(1))
	fmt.Println(means(step, 0, 10, 20, 30, 40, 50))
	check(step.Commit())
	// Output:
	// rows [0 1 1 2 2 3] columns [0 1 2 1 2 3]
	// [0 20 20 20 20 25]
}

// A step verifies a tree of drafts, and keeps one path.
func Example_draftTree() {
	ctx, rt := context.Background(), oneHead(nil)
	defer func() { _ = rt.Close() }()
	seq := must(rt.Open(ctx, messages.Prompt{}))
	tree := actors.Input{Sequence: seq, Tokens: []int32{5, 6, 7, 8}, Parents: []int{-1, 0, 0, 2}}
	step := must(rt.Begin(ctx, []actors.Input{tree}))
	fmt.Println(step.Positions(), means(step, 0, 2, 4, 8))
	check(step.CommitFirst([]int{4})) // the path that ends with the fourth token
	fmt.Println(must(seq.Tokens(ctx, 0, messages.End)))
	// Output:
	// [0 1 1 2] [0 1 2 4]
	// [{0 5} {1 7} {2 8}]
}

// A query sees only the keys that the caller has chosen for it.
func Example_chosenKeys() {
	ctx, rt := context.Background(), oneHead(nil)
	defer func() { _ = rt.Close() }()
	seq := must(rt.Open(ctx, messages.Prompt{}))
	step := must(rt.Begin(ctx, []actors.Input{{Sequence: seq, Tokens: make([]int32, 4)}}))
	output := zeros(4)
	check(step.AttendWith(messages.Attend{
		Query: zeros(4), Key: zeros(4), Value: messages.Rows{Data: []float32{0, 2, 4, 8}}, Output: output,
		Chosen: [][]messages.Range{nil, nil, {{From: 2, To: 3}}, {{From: 1, To: 2}, {From: 3, To: messages.End}}},
	}))
	fmt.Println(output.Data)
	check(step.Commit())
	// Output: [0 1 4 5]
}

// A decoder's queries go over keys and values that were computed from an encoder's output.
func Example_crossAttention() {
	ctx, memory := context.Background(), oneHead(nil)
	defer func() { _ = memory.Close() }()
	named := []messages.Key{{To: messages.End, Key: "the audio's hash"}} // Both prompts depend on it.
	source := must(memory.Open(ctx, messages.Prompt{Tokens: []int32{0, 0}, Keys: named}))
	step := must(memory.Begin(ctx, []actors.Input{{Sequence: source, Tokens: []int32{0, 0}}}))
	check(step.AttendWith(messages.Attend{Key: zeros(2), Value: messages.Rows{Data: []float32{2, 4}}})) // only stores
	check(step.Commit())

	decoder := oneHead(memory)
	defer func() { _ = decoder.Close() }()
	seq := must(decoder.Open(ctx, messages.Prompt{Keys: named}))
	step = must(decoder.Begin(ctx, []actors.Input{{Sequence: seq, Tokens: []int32{7}, Source: source}}))
	means(step, 0) // its own layer
	output := zeros(1)
	check(step.AttendWith(messages.Attend{Cross: true, Query: zeros(1), Output: output}))
	fmt.Println(output.Data)
	check(step.Commit())
	// Output: [3]
}
