package tokenizer

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quire/quire/internal/allocs"
)

func userSays(text string) Chat { return Chat{Messages: []Message{{Role: "user", Content: text}}} }

// encoders are the ways to encode a text.
var encoders = map[string]func(*Tokenizer, string) ([]int32, error){
	"Encode":      (*Tokenizer).Encode,
	"EncodeBare":  (*Tokenizer).EncodeBare,
	"EncodePlain": (*Tokenizer).EncodePlain,
	"EncodeChat":  func(t *Tokenizer, text string) ([]int32, error) { return t.EncodeChat(userSays(text)) },
}

func TestALimitRefusesExactlyWhatIsLonger(t *testing.T) {
	texts := []string{"", "the pages <s> 书页", strings.Repeat("the pages ", 500), strings.Repeat("书", 1500)}
	for _, char := range []string{"a", " ", "7", "\n", "th"} {
		texts = append(texts, strings.Repeat(char, windowSymbols+100))
	}
	for _, name := range []string{"smollm2", "llama2", "mistral", "llama3", "gemma3"} {
		tok := loadFamily(t, name)
		for method, run := range encoders {
			for _, text := range texts {
				want, err := run(tok, text)
				require.NoError(t, err)
				got, err := run(tok.WithLimit(len(want)), text)
				require.NoError(t, err, "%s %s %.20q", name, method, text)
				require.Equal(t, want, got)
				if len(want) > 0 {
					_, err = run(tok.WithLimit(len(want)-1), text)
					require.ErrorIs(t, err, ErrTooLong, "%s %s %.20q", name, method, text)
				}
			}
		}
	}
}

// The ids of each text would take at least 1 MiB.
func TestALimitStopsEarly(t *testing.T) {
	for name, units := range map[string][]string{
		"llama3": {"the pages ", "a", "7", "书", "<|eot|>"},
		"gemma3": {"pages.", "a", "7", "书", "<bos>"},
	} {
		tok := loadFamily(t, name).WithLimit(100)
		tok.joins()
		for _, unit := range units {
			text := strings.Repeat(unit, 1<<18)
			var err error
			assert.Less(t, allocs.Bytes(func() { _, err = tok.Encode(text) }), uint64(256<<10), "%s %q", name, unit)
			assert.ErrorIs(t, err, ErrTooLong)
			assert.EqualError(t, err, "the prompt is too long: it has more than 100 tokens")
		}
	}
}

// randomModel draws merges of a, b and c in any order, which no training would give.
func randomModel(t *rapid.T) (m *model, tokens []string) {
	tokens = []string{"a", "b", "c"}
	m = &model{vocab: map[string]int32{"a": 0, "b": 1, "c": 2}}
	for range rapid.IntRange(0, 20).Draw(t, "merges") {
		left, right := rapid.SampledFrom(tokens).Draw(t, "left"), rapid.SampledFrom(tokens).Draw(t, "right")
		if _, known := m.vocab[left+right]; !known {
			m.vocab[left+right] = int32(len(tokens))
			tokens = append(tokens, left+right)
			m.merges = append(m.merges, [2]string{left, right})
		}
	}
	m.merges = rapid.Permutation(m.merges).Draw(t, "order")
	return m, tokens
}

// mergeNaively applies the best merge at its leftmost position, until none is left.
func mergeNaively(m *model, word string) (ids []int32) {
	parts := strings.Split(word, "")
	for rank := 0; rank < len(m.merges); rank++ {
		for i := 1; i < len(parts); i++ {
			if m.merges[rank] == [2]string{parts[i-1], parts[i]} {
				parts[i-1] += parts[i]
				parts = append(parts[:i], parts[i+1:]...)
				rank = -1
				break
			}
		}
	}
	for _, part := range parts {
		ids = append(ids, m.vocab[part])
	}
	return ids
}

func TestWindowsAndLimitsChangeNoMerge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, tokens := randomModel(t)
		b, err := newBPE(m)
		require.NoError(t, err)
		word := strings.Join(rapid.SliceOfN(rapid.SampledFrom(tokens), 10, 40).Draw(t, "word"), "")
		want := mergeNaively(m, word)
		table := sync.OnceValue(func() *joins { return newJoins(tokens, b) })
		for window := 2; window < 20; window++ {
			out := merger{output: &output{limit: len(want), meter: newMeter(0)}, bpe: b, joins: table, window: window}
			out.addWord(whole(word))
			require.NoError(t, out.meter.err)
			require.Equal(t, want, out.ids.slice(), "window %d", window)
		}
	})
}

func TestIDListTruncatesAcrossChunks(t *testing.T) {
	for _, keep := range []int{0, 5, idsPerChunk, idsPerChunk + 1, 2 * idsPerChunk} {
		var list idList
		var want []int32
		for id := range int32(2 * idsPerChunk) {
			list.add(id)
			want = append(want, id)
		}
		list.truncate(keep)
		list.add(-1)
		assert.Equal(t, append(want[:keep], -1), list.slice())
	}
}
