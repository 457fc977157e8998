package attention_test

import (
	"fmt"
	"log"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

// One sequence has two tokens in block 1, and adds two more in block 0.
func ExampleOperator_Run() {
	op := &attention.Op{
		Query:      attention.NewTensor(asm.F32, []float32{1, -1, 1, 2}, 2, 2),
		Key:        attention.NewTensor(asm.F32, []float32{-1, 1, 2, 1}, 2, 2),
		Value:      attention.NewTensor(asm.F32, []float32{4, 8}, 2, 1),
		KeyCache:   attention.NewTensor(asm.F16, []float32{0, 0, 0, 0, 1, 0, 0, 2}, 2, 1, 2, 2),
		ValueCache: attention.NewTensor(asm.F16, []float32{0, 0, 1, 2}, 2, 1, 2, 1),

		PastLens: []int32{2}, SubsequenceBegins: []int32{0, 2},
		BlockIndices: []int32{1, 0}, BlockIndicesBegins: []int32{0, 2},

		Scale: 0.5, Scores: true, ScoreWindows: []int32{2},
	}
	kernels, err := asm.Select(asm.Auto)
	if err != nil {
		log.Fatal(err)
	}
	out, err := attention.NewOperator(kernels).Run(op, nil) // or attention.Reference(op)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("output %.3f\nscores %.3f\nvalues %v\n", out.Output.Floats(), out.Scores, op.ValueCache.Floats())
	// Output:
	// output [1.617 4.544]
	// scores [0.783 0.563 0.245 0.409]
	// values [4 8 1 2]
}
