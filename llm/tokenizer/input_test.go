package tokenizer

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/allocs"
)

type inputCase struct {
	First      string
	Second     *string
	Limit      int
	Side       string
	IDs, Types []int32
}

func (c inputCase) encode(tok *Tokenizer, truncate bool) (Input, error) {
	if c.Second == nil {
		return tok.EncodeInput(c.First, truncate)
	}
	return tok.PairsWith(c.First, truncate)(*c.Second)
}

func TestInputsMatchTransformers(t *testing.T) {
	for _, name := range encoderFamilies {
		var want struct{ Inputs []inputCase }
		readJSON(t, filepath.Join(familyDir(name), "expected.json"), &want)
		require.NotEmpty(t, want.Inputs)
		fromLeft := mustLoad(t, files{
			tokenizerFile: seedFile(t, familyDir(name), tokenizerFile), configFile: `{"truncation_side": "left"}`,
		})
		bySide := map[string][]*Tokenizer{
			"right": {loadFamily(t, name), mustLoadGGUF(t, name, nil)}, "left": {fromLeft},
		}
		for _, c := range want.Inputs {
			for _, tok := range bySide[c.Side] {
				checkInput(t, tok, c)
			}
		}
	}
}

func checkInput(t *testing.T, tok *Tokenizer, c inputCase) {
	all, err := c.encode(tok, true)
	require.NoError(t, err)
	require.False(t, all.Truncated, "without a limit")
	truncated := len(all.IDs) > c.Limit

	got, err := c.encode(tok.WithLimit(c.Limit), true)
	require.NoError(t, err)
	assert.Equal(t, Input{c.IDs, c.Types, truncated}, got, "%+v", c)

	got, err = c.encode(tok.WithLimit(len(all.IDs)), false)
	require.NoError(t, err)
	assert.Equal(t, all, got)
	_, err = c.encode(tok.WithLimit(len(all.IDs)-1), false)
	assert.Equal(t, tooLong(len(all.IDs)-1), err)
}

func TestAnInputIsFramedEvenIfItsTextIs(t *testing.T) {
	in, err := loadFamily(t, "bert").EncodeInput("[CLS][SEP]", false)
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 2, 3, 3}, in.IDs)
}

func TestInputsThatAreRefused(t *testing.T) {
	bert := loadFamily(t, "bert")
	_, err := bert.WithLimit(2).PairsWith("", true)("")
	assert.ErrorIs(t, err, ErrTooLong, "the special tokens alone are three")
	_, err = bert.PairsWith("a", true)("\xFF")
	assert.ErrorContains(t, err, "invalid UTF-8")
	_, err = loadFamily(t, "llama2").PairsWith("a", true)("b")
	assert.ErrorContains(t, err, "no template for a pair")

	noUnk := mustLoad(t, files{tokenizerFile: tiny(t, `{"model": {"type": "Unigram", "vocab": [["a", -1]]}}`)})
	_, err = noUnk.EncodeInput("aba", true)
	assert.ErrorContains(t, err, `no token for "b"`)
}

func TestPairsOfOtherPostProcessors(t *testing.T) {
	const bert = `{"type": "BertProcessing", "cls": ["<unk>", 0], "sep": ["<x>", 1]}`
	framed := Input{IDs: []int32{0, 2, 1, 3, 1}, TypeIDs: []int32{0, 0, 0, 1, 1}}
	for processor, want := range map[string]Input{
		"null": {IDs: []int32{2, 3}, TypeIDs: []int32{0, 1}},
		bert:   framed,
		`{"type": "Sequence", "processors": [` + bert + `, {"type": "ByteLevel"}]}`: framed,
	} {
		got, err := mustLoad(t, files{tokenizerFile: tiny(t, `{"post_processor": `+processor+`}`)}).
			PairsWith("a", false)("b")
		require.NoError(t, err)
		assert.Equal(t, want, got, processor)
	}
}

func TestTruncationCutsInsideALongWord(t *testing.T) {
	for _, name := range []string{"xlm-roberta", "llama2", "qwen3"} {
		tok := loadFamily(t, name)
		word := strings.Repeat("pages", windowSymbols)
		all, err := tok.EncodeInput(word, false)
		require.NoError(t, err)
		cut, err := tok.WithLimit(20).EncodeInput(word, true)
		require.NoError(t, err)
		assert.Len(t, cut.IDs, 20)
		assert.Equal(t, all.IDs[:19], cut.IDs[:19], name)
	}
}

// The ids of each text, or the lattice of its one word, would take at least 512 KiB.
func TestEncodersStopAtTheLimit(t *testing.T) {
	for _, c := range []struct {
		family, unit string
		truncate     bool
	}{{"bert", "a,", false}, {"bert", "a,", true}, {"xlm-roberta", "a", false}, {"xlm-roberta", "a ", true}} {
		tok := loadFamily(t, c.family).WithLimit(100)
		text := strings.Repeat(c.unit, 1<<18)
		var err error
		allocated := allocs.Bytes(func() { _, err = tok.EncodeInput(text, c.truncate) })
		assert.Less(t, allocated, uint64(400<<10), "%+v", c)
		assert.Equal(t, c.truncate, err == nil, "%+v", c)
	}
}

func TestAnUnknownRunOfAnyLengthIsOneToken(t *testing.T) {
	for _, name := range encoderFamilies {
		in, err := loadFamily(t, name).WithLimit(4).EncodeInput(strings.Repeat("ж", 10_000), false)
		require.NoError(t, err)
		assert.False(t, in.Truncated)
	}
}

func TestPlainTextYieldsNoSpecialPiece(t *testing.T) {
	for _, model := range []string{
		`{"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["<x>", 0], ["<", -9], ["x", -9], [">", -9]]}`,
		`{"type": "WordPiece", "max_input_chars_per_word": 9, "continuing_subword_prefix": "#",
			"vocab": {"<unk>": 0, "<x>": 1, "<": 2, "#x": 3, "#>": 4}}`,
	} {
		tok := mustLoad(t, files{tokenizerFile: tiny(t, `{"model": `+model+`}`), configFile: `{"eos_token": "<x>"}`})
		ids, err := tok.EncodePlain("<x>")
		require.NoError(t, err)
		assert.Equal(t, []int32{2, 3, 4}, ids)
	}
}

// The expected values are those that Python's tokenizers saves after loading the numbers.
func TestScoresAreRoundedAsInPython(t *testing.T) {
	for text, want := range map[string]float64{
		"-7.4715776443481445":    -7.471577644348144,
		"-3.9598512649536133":    -3.9598512649536137,
		"-20.122928619384766e-1": -2.012292861938477,
		"-12":                    -12,
	} {
		got, err := parseScore(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}
