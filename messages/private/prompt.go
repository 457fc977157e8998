package private

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/messages"
)

// WithKeys writes out a key at every token that it covers, and joins those that
// overlap, so a few bytes of keys could ask the pool for any amount of work.
const (
	maxKeys        = 1 << 16
	maxKeysOnToken = 64
	maxKeyBytes    = 256 << 20
)

// AcceptPrompt checks a caller's prompt, and returns a copy that has the keys of its spans and grids.
func AcceptPrompt(prompt messages.Prompt) (messages.Prompt, error) {
	switch g := prompt.Granularity; {
	case g.Multiple < 0 || g.ExactFrom < 0 || !slices.IsSorted(g.Boundaries):
		return prompt, errors.New("a granularity takes no negative count, and its boundaries must be in rising order")
	case prompt.Remaining < 0 || prompt.Remaining > math.MaxInt32:
		return prompt, fmt.Errorf("the prompt has %d remaining tokens, but may have 0 to %d",
			prompt.Remaining, math.MaxInt32)
	}
	if err := cmp.Or(CheckKeys(prompt.Keys, len(prompt.Tokens)), CheckGrids(prompt.Grids)); err != nil {
		return prompt, err
	}
	prompt = ClonePrompt(prompt)
	if err := completeGrids(&prompt); err != nil {
		return prompt, err
	}
	if err := addSpanKeys(&prompt); err != nil {
		return prompt, err
	}
	return prompt, CheckKeys(prompt.Keys, len(prompt.Tokens))
}

// ClonePrompt returns a deep copy.
func ClonePrompt(prompt messages.Prompt) messages.Prompt {
	prompt.Tokens, prompt.Keys = slices.Clone(prompt.Tokens), slices.Clone(prompt.Keys)
	prompt.Granularity.Boundaries = slices.Clone(prompt.Granularity.Boundaries)
	prompt.Spans, prompt.Grids = slices.Clone(prompt.Spans), slices.Clone(prompt.Grids)
	for i := range prompt.Grids {
		axes := slices.Clone(prompt.Grids[i].Offsets)
		for axis := range axes {
			axes[axis] = slices.Clone(axes[axis])
		}
		prompt.Grids[i].Offsets, prompt.Grids[i].Tokens = axes, slices.Clone(prompt.Grids[i].Tokens)
	}
	return prompt
}

// CheckKeys checks the extra keys of a sequence of some tokens.
func CheckKeys(keys []messages.Key, tokens int) error {
	if len(keys) > maxKeys {
		return fmt.Errorf("the sequence has %d extra keys, past the limit of %d", len(keys), maxKeys)
	}
	var starts, ends []int
	var bytes int64
	for i, key := range keys {
		to := endOf(key)
		if key.From < 0 || to < key.From {
			return fmt.Errorf("key %d of the prompt covers [%d, %d), which is no range of tokens", i, key.From, key.To)
		}
		if key.From < to {
			starts = append(starts, key.From)
			ends = append(ends, to)
			bytes += int64(max(min(to, tokens)-key.From, 0)) * int64(len(key.Key))
		}
	}
	if bytes > maxKeyBytes {
		return fmt.Errorf("the sequence's extra keys take %d bytes, counted at each token, past the limit of %d",
			bytes, maxKeyBytes)
	}
	slices.Sort(starts)
	slices.Sort(ends)
	for i := maxKeysOnToken; i < len(starts); i++ {
		if starts[i] < ends[i-maxKeysOnToken] {
			return fmt.Errorf("token %d has more extra keys than the limit of %d", starts[i], maxKeysOnToken)
		}
	}
	return nil
}

func endOf(key messages.Key) int {
	if key.To < 0 {
		return math.MaxInt
	}
	return key.To
}
