package actors_test

import (
	"context"
	"fmt"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// twoChunks is a kind of cache in which a query sees its own chunk and the one before.
type twoChunks struct{ size int }

// FirstVisible says what can be dropped.
func (k twoChunks) FirstVisible(position int) int { return max(position/k.size-1, 0) * k.size }

// MaxVisible says how it grows.
func (k twoChunks) MaxVisible(n int) int { return min(n, 2*k.size) }

// LastResumable says where it can resume: here, only where a chunk ends.
func (k twoChunks) LastResumable(n int) int { return n / k.size * k.size }

func (k twoChunks) String() string { return fmt.Sprintf("two chunks of %d", k.size) }

// A layer can have a kind of cache of your own. With keys of zeros a token's output is the mean of the
// values that it sees, and each value here is its position.
func Example_ownKind() {
	ctx := context.Background()
	rt, err := actors.Start(actors.Config{
		Layers:    []messages.Layer{{Heads: 1, KeyDim: 1, Kind: twoChunks{size: 8}}},
		BlockSize: 4, Blocks: 16,
	})
	if err != nil {
		panic(err)
	}
	defer func() { _ = rt.Close() }()

	prompt := messages.Prompt{Tokens: make([]int32, 30)}
	for range 2 {
		seq, err := rt.Open(ctx, prompt)
		if err != nil {
			panic(err)
		}
		step, err := rt.Begin(ctx, []actors.Input{{Sequence: seq, Tokens: prompt.Tokens[seq.Reused():]}})
		if err != nil {
			panic(err)
		}
		var values []float32
		for _, position := range step.Positions() {
			values = append(values, float32(position))
		}
		zeros := messages.Rows{Data: make([]float32, len(values))}
		out := make([]float32, len(values))
		if err := step.Attend(0, zeros, zeros, messages.Rows{Data: values}, messages.Rows{Data: out}); err != nil {
			panic(err)
		}
		if err := step.Commit(); err != nil {
			panic(err)
		}
		description, err := seq.Describe(ctx)
		if err != nil {
			panic(err)
		}
		fmt.Printf("reused %d, holds from position %d on, mean %.1f\n",
			seq.Reused(), description.Groups[0].Lowest, out[len(out)-1])
		seq.Close()
	}
	fmt.Println("a million tokens take as much as 20:", rt.Bytes(1_000_000) == rt.Bytes(20))
	// Output:
	// reused 0, holds from position 16 on, mean 22.5
	// reused 24, holds from position 16 on, mean 22.5
	// a million tokens take as much as 20: true
}
