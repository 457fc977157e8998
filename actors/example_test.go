package actors_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// A one-layer model whose every token attends evenly to those before it, so
// that its output is the mean of their values.
func Example() {
	ctx := context.Background()
	rt, err := actors.Start(actors.Config{Layers: []messages.Layer{{Heads: 1, KeyDim: 1}}, Memory: 1 << 20})
	check(err)
	defer func() { check(rt.Close()) }()

	for _, prompt := range [][]int32{{10, 20, 60}, {10, 20, 60, 70, 90}} {
		seq, err := rt.Open(ctx, messages.Prompt{Tokens: prompt})
		check(err)
		tokens := prompt[seq.Reused():]
		step, err := rt.Begin(ctx, []actors.Input{{Sequence: seq, Tokens: tokens}})
		check(err)

		// The model's own arithmetic runs on the same workers. It fills rows of
		// query, key and value, which Attend reads in place.
		qkv, out := make([]float32, 3*len(tokens)), make([]float32, len(tokens))
		check(step.Parallel(len(tokens), func(_, row int) { qkv[3*row+2] = float32(tokens[row]) }))
		column := func(i int) messages.Rows { return messages.Rows{Data: qkv[i:], Stride: 3} }
		check(step.Attend(0, column(0), column(1), column(2), messages.Rows{Data: out}))
		check(step.Commit())

		fmt.Printf("reused %d, positions %v, output %.0f\n", seq.Reused(), step.Positions(), out)
		seq.Close()
	}
	// Output:
	// reused 0, positions [0 1 2], output [10 15 30]
	// reused 3, positions [3 4], output [40 50]
}

// A fork shares what came before it, and a saved sequence goes on in another runtime.
func ExampleSequence_Fork() {
	ctx := context.Background()
	here, there := startMean(8), startMean(8)
	defer func() { check(errors.Join(here.Close(), there.Close())) }()

	seq, err := here.Open(ctx, messages.Prompt{})
	check(err)
	_, err = appendMean(here, seq, 10, 20)
	check(err)

	fork, err := seq.Fork(ctx)
	check(err)
	var file bytes.Buffer
	check(seq.Save(ctx, &file, "mean-v1"))
	restored, err := there.Restore(ctx, &file, "mean-v1")
	check(err)

	fmt.Println(appendMean(here, seq, 30))
	fmt.Println(appendMean(here, fork, 60))
	fmt.Println(appendMean(there, restored, 90))
	// Output:
	// 20 <nil>
	// 30 <nil>
	// 40 <nil>
}

// A sequence makes way for another, and computes again only what that one took.
func ExampleSequence_Suspend() {
	ctx := context.Background()
	rt := startMean(2)
	defer func() { check(rt.Close()) }()

	first, err := rt.Open(ctx, messages.Prompt{})
	check(err)
	_, err = appendMean(rt, first, 1, 2, 3, 4, 5, 6)
	check(err)
	const sampled = 7 // in no step yet, so the runtime does not know it

	urgent, err := rt.Open(ctx, messages.Prompt{})
	check(err)
	_, err = appendMean(rt, urgent, 50)
	fmt.Println("short:", errors.As(err, new(*messages.ShortageError)))

	suspended, err := first.Suspend(ctx)
	check(err)
	fmt.Println(appendMean(rt, urgent, 50))
	urgent.Close()

	first, err = rt.Resume(ctx, suspended)
	check(err)
	rest := append(slices.Clone(suspended.Tokens[first.Reused():]), sampled)
	fmt.Println("to append:", rest)
	fmt.Println(appendMean(rt, first, rest...))
	// Output:
	// short: true
	// 50 <nil>
	// to append: [5 6 7]
	// 4 <nil>
}

// startMean starts a runtime for the first example's model, with blocks of four tokens.
func startMean(blocks int) *actors.Runtime {
	layers := []messages.Layer{{Heads: 1, KeyDim: 1}}
	rt, err := actors.Start(actors.Config{Layers: layers, BlockSize: 4, Blocks: blocks})
	check(err)
	return rt
}

// appendMean appends tokens in one step, and returns the mean of all in the sequence, rounded.
func appendMean(rt *actors.Runtime, seq *actors.Sequence, tokens ...int32) (int, error) {
	step, err := rt.Begin(context.Background(), []actors.Input{{Sequence: seq, Tokens: tokens}})
	if err != nil {
		return 0, err
	}
	defer step.Abort()

	rows := func() messages.Rows { return messages.Rows{Data: make([]float32, len(tokens))} }
	query, key, value, out := rows(), rows(), rows(), rows()
	for row, token := range tokens {
		value.Data[row] = float32(token)
	}
	if err := step.Attend(0, query, key, value, out); err != nil {
		return 0, err
	}
	return int(out.Data[len(tokens)-1] + 0.5), step.Commit()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
