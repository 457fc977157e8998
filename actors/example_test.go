package actors_test

import (
	"context"
	"fmt"
	"log"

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

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
