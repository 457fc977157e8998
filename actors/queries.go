package actors

import (
	"context"
	"math"
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Queries are answered from committed state, and are safe while steps run.

// Len returns the number of tokens, whether or not a window has let their keys go.
func (s *Sequence) Len(ctx context.Context) (int, error) { return s.Count(ctx, 0, messages.End) }

// Count returns the number of tokens at positions from up to to, which may be messages.End.
func (s *Sequence) Count(ctx context.Context, from, to int) (int, error) {
	return s.count(ctx, &messages.Count{Range: messages.Range{From: from, To: to}})
}

// Tokens returns the tokens in a range, with their positions.
func (s *Sequence) Tokens(ctx context.Context, from, to int) ([]messages.Token, error) {
	list, err := ask[messages.Tokens](ctx, s, &messages.ListTokens{Range: messages.Range{From: from, To: to}})
	return orZero(list).Tokens, err
}

// Describe returns the sequence's length, span and holes, and what each group still holds.
func (s *Sequence) Describe(ctx context.Context) (messages.Description, error) {
	answer, err := ask[messages.Description](ctx, s, &messages.Describe{})
	description := orZero(answer)
	description.Request = nil
	return description, err
}

// SetLabel names the sequence in dumps.
func (s *Sequence) SetLabel(ctx context.Context, label string) error {
	_, err := s.count(ctx, &messages.Relabel{Label: label})
	return err
}

// Stats returns a snapshot of the pool. It costs one message.
func (rt *Runtime) Stats(ctx context.Context) (messages.Stats, error) {
	stats, err := call[messages.Stats](ctx, rt.pool, &messages.GetStats{})
	return orZero(stats), err
}

// Explain returns how much of a prompt Open would reuse, and why no more. It
// changes nothing, not even the order of eviction.
func (rt *Runtime) Explain(ctx context.Context, prompt messages.Prompt) (messages.Reuse, error) {
	if err := checkPrompt(prompt); err != nil {
		return messages.Reuse{}, err
	}
	answer, err := call[messages.Reuse](ctx, rt.pool, &messages.Explain{Prompt: prompt})
	reuse := orZero(answer)
	reuse.Request = nil
	if err == nil && rt.disk != nil && !prompt.MemoryOnly {
		rt.disk.explain(ctx, prompt, &reuse)
	}
	return reuse, err
}

// CountTokens returns the tokens of all sequences. It asks each of them.
func (rt *Runtime) CountTokens(ctx context.Context) (messages.TokenCount, error) {
	sequences, err := rt.inspect(ctx)
	return rt.countTokens(sequences), err
}

func (rt *Runtime) inspect(ctx context.Context) ([]*private.Inspected, error) {
	if err := rt.alive(ctx); err != nil {
		return nil, err
	}
	sequences, err := askAll[private.Inspected](rt.allSequences(), &private.Inspect{})
	return slices.DeleteFunc(sequences, func(s *private.Inspected) bool { return s == nil }), err
}

// countTokens knows a token by its slot in the group that keeps tokens longest.
func (rt *Runtime) countTokens(sequences []*private.Inspected) (count messages.TokenCount) {
	groups := rt.plan.Groups
	witness := 0
	for g := range groups {
		if groups[g].Reach(math.MaxInt32) > groups[witness].Reach(math.MaxInt32) {
			witness = g
		}
	}
	blockSize, seen := rt.plan.BlockSize, map[private.BlockID][]bool{}
	for _, s := range sequences {
		for piece := range runs.Pieces(s.Runs, 0, len(s.Tokens), blockSize) {
			id := private.NoBlock
			if len(groups) > 0 {
				id = s.Tables[witness].IDs[piece.Index/blockSize]
			}
			if id == private.NoBlock || seen[id] == nil {
				seen[id] = make([]bool, blockSize)
			}
			count.Total += piece.Count
			for slot := piece.Index % blockSize; slot < piece.Index%blockSize+piece.Count; slot++ {
				if !seen[id][slot] {
					seen[id][slot], count.Distinct = true, count.Distinct+1
				}
			}
		}
	}
	return count
}

func orZero[T any](x *T) (value T) {
	if x != nil {
		value = *x
	}
	return value
}
