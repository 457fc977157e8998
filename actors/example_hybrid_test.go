package actors_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// A small engine on a pool too small for its requests, with batching, preemption
// and speculation. Its model has a full layer, a window, and a recurrence of its
// own: a running sum. However they were served, the answers are those of a lone run.
func Example_hybrid() {
	prompts := [][]int32{{1, 2, 3, 4, 5}, {9, 9, 8}, {1, 2, 3, 4, 7, 7}}
	var alone [][]int32
	for _, prompt := range prompts {
		alone = append(alone, (&engine{blocks: 100}).serve(prompt)...)
	}
	busy := &engine{blocks: 9, drafts: 2}
	together := busy.serve(prompts...)

	fmt.Println("same answers:", slices.EqualFunc(alone, together, slices.Equal))
	fmt.Println("preempted:", busy.preemptions > 0)
	fmt.Println("drafts accepted and rejected:", busy.accepted > 0, busy.rejected > 0)
	// Output:
	// same answers: true
	// preempted: true
	// drafts accepted and rejected: true true
}

type engine struct {
	*actors.Runtime
	blocks, drafts                  int
	preemptions, accepted, rejected int
}

type request struct {
	tokens   []int32
	sequence *actors.Sequence // nil while it waits
	computed int
}

const finalLength = 30

func (e *engine) serve(prompts ...[]int32) (answers [][]int32) {
	var err error
	e.Runtime, err = actors.Start(actors.Config{
		Layers: []messages.Layer{
			{Heads: 1, KeyDim: 1},
			{Heads: 1, KeyDim: 1, Window: 3},
			{State: []messages.Tensor{{Name: "sum", Shape: []int{1}}}},
		},
		BlockSize: 4, Blocks: e.blocks, MaxStateBlocks: 12,
	})
	check(err)
	defer func() { check(e.Close()) }()

	var all []*request
	for _, prompt := range prompts {
		all = append(all, &request{tokens: slices.Clone(prompt)})
	}
	queue := slices.Clone(all)
	for width := len(all); len(queue) > 0; {
		batch := queue[:min(width, len(queue))]
		if e.advance(batch) {
			finished := func(r *request) bool { return r.sequence == nil && len(r.tokens) >= finalLength }
			queue = slices.DeleteFunc(queue, finished)
			continue
		}
		newest := batch[len(batch)-1] // It resumes later from whatever is left of it in the cache.
		newest.sequence.Close()
		newest.sequence = nil
		width = len(batch) - 1
		e.preemptions++
	}
	for _, r := range all {
		answers = append(answers, r.tokens[:finalLength])
	}
	return answers
}

// advance runs one step, and reports whether there was room for it.
func (e *engine) advance(batch []*request) bool {
	ctx := context.Background()
	var inputs []actors.Input
	for _, r := range batch {
		if r.sequence == nil {
			var err error
			r.sequence, err = e.Open(ctx, messages.Prompt{Tokens: r.tokens})
			check(err)
			r.computed = r.sequence.Reused()
		}
		// The draft is a guess that the last token repeats. Any part of it may be refused.
		input := actors.Input{Sequence: r.sequence, Tokens: slices.Clone(r.tokens[r.computed:])}
		for range e.drafts {
			input.Drafts = append(input.Drafts, len(input.Tokens))
			input.Tokens = append(input.Tokens, r.tokens[len(r.tokens)-1])
		}
		inputs = append(inputs, input)
	}
	step, err := e.Begin(ctx, inputs)
	if errors.As(err, new(*messages.ShortageError)) {
		return false
	}
	check(err)

	next := forward(step, inputs)
	keep := make([]int, len(batch))
	for i, r := range batch {
		tokens := inputs[i].Tokens
		keep[i] = len(tokens) - e.drafts
		for keep[i] < len(tokens) && tokens[keep[i]] == next[keep[i]-1] {
			keep[i]++
			e.accepted++
		}
		e.rejected += len(tokens) - keep[i]
		r.tokens = slices.Concat(r.tokens[:r.computed], tokens[:keep[i]], next[keep[i]-1:keep[i]])
		r.computed += keep[i]
		next = next[len(tokens):]
	}
	check(step.CommitFirst(keep))
	for _, r := range batch {
		if len(r.tokens) >= finalLength {
			r.sequence.Close()
			r.sequence = nil
		}
	}
	return true
}

// forward returns the token that follows each row.
func forward(step *actors.Step, inputs []actors.Input) (next []int32) {
	var x []float32
	for _, input := range inputs {
		for _, token := range input.Tokens {
			x = append(x, float32(token))
		}
	}
	for layer := range 2 {
		in, out := messages.Rows{Data: x}, messages.Rows{Data: make([]float32, len(x))}
		check(step.Attend(layer, messages.Rows{Data: make([]float32, len(x))}, in, in, out))
		x = out.Data
	}
	check(step.Recur(2, 1, func(_, _ int, state *messages.State) {
		sum := state.Old[0][0]
		kept := state.Kept
		for t := range state.Tokens {
			sum += x[state.Row+t]
			x[state.Row+t] = sum
			if kept[0].After == t+1 {
				kept[0].Tensors[0][0] = sum
				kept = kept[1:]
			}
		}
	}))
	for _, sum := range x {
		next = append(next, int32(sum/11)%10)
	}
	return next
}
