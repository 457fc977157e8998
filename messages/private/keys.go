package private

import (
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/messages"
)

// Spell writes out a key at every token that it covers, and joins those that
// overlap, so a few bytes of keys could ask the pool for any amount of work.
const (
	maxKeys        = 1 << 16
	maxKeysOnToken = 64
	maxSpelledKeys = 256 << 20
)

// CheckKeys checks the extra keys of a sequence with so many tokens.
func CheckKeys(keys []messages.Key, tokens int) error {
	if len(keys) > maxKeys {
		return fmt.Errorf("the sequence has %d extra keys, past the limit of %d", len(keys), maxKeys)
	}
	var starts, ends []int
	var spelled int64
	for i, key := range keys {
		if to := endOf(key); key.From < 0 || to < key.From {
			return fmt.Errorf("key %d of the prompt covers [%d, %d), which is no range of tokens", i, key.From, key.To)
		} else if key.From < to {
			starts, ends = append(starts, key.From), append(ends, to)
			spelled += int64(max(min(to, tokens)-key.From, 0)) * int64(len(key.Key))
		}
	}
	if spelled > maxSpelledKeys {
		return fmt.Errorf("the sequence's extra keys take %d bytes, counted at each token, past the limit of %d", spelled, maxSpelledKeys)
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
