package bench

import (
	"context"

	"github.com/quire/quire/actors"
)

// prefill grows each sequence by tokens, in full batches, and computes the logits after its last token.
func (r *modelRig) prefill(ctx context.Context, sequences []*actors.Sequence, tokens int) error {
	total := len(sequences) * tokens
	for done := 0; done < total; {
		var inputs []actors.Input
		var want []int
		for rows := 0; rows < r.BatchTokens && done < total; {
			n := min(tokens-done%tokens, r.BatchTokens-rows)
			inputs = append(inputs, actors.Input{Sequence: sequences[done/tokens], Tokens: r.random(n)})
			rows += n
			done += n
			if done%tokens == 0 {
				want = append(want, rows-1)
			}
		}
		if err := r.step(ctx, inputs, want); err != nil {
			return err
		}
	}
	return nil
}

// decode adds one token to every sequence in each step, and computes all their logits.
func (r *modelRig) decode(ctx context.Context, sequences []*actors.Sequence, steps int) error {
	inputs := make([]actors.Input, len(sequences))
	want := make([]int, len(sequences))
	for range steps {
		for i, s := range sequences {
			inputs[i] = actors.Input{Sequence: s, Tokens: r.random(1)}
			want[i] = i
		}
		if err := r.step(ctx, inputs, want); err != nil {
			return err
		}
	}
	return nil
}

func (r *modelRig) step(ctx context.Context, inputs []actors.Input, want []int) error {
	step, err := r.rt.Begin(ctx, inputs)
	if err != nil {
		return err
	}
	defer step.Abort()
	var tokens []int32
	for _, input := range inputs {
		tokens = append(tokens, input.Tokens...)
	}
	if _, err := r.model.Forward(step, tokens, want); err != nil {
		return err
	}
	work := r.model.Work()
	r.work.Bytes += work.Bytes
	r.work.Flops += work.Flops
	r.work.IntegerOps += work.IntegerOps
	return step.Commit()
}

func (r *modelRig) random(n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = r.rng.Int32N(int32(r.model.Vocabulary))
	}
	return tokens
}
