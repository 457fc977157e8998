package tokenizer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/allocs"
)

func TestTokenizersPastALimitAreRefused(t *testing.T) {
	doubling := strings.Repeat(`{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},`, 40) + "null"
	longPiece := strings.Repeat("a", 2049)
	for fields, want := range map[string]string{
		`{"normalizer": {"type": "Sequence", "normalizers": [` + doubling + `]}}`:        "more than 4096 times longer",
		`{"decoder": {"type": "Sequence", "decoders": [` + doubling + `]}}`:              "more than 4096 times longer",
		`{"added_tokens": [{"id": 59, "content": "` + strings.Repeat("a", 1025) + `"}]}`: "past the limit of 1024",
		`{"model": {"type": "Unigram", "vocab": [["` + longPiece + `", 0]]}}`:            "past the limit of 2048",
	} {
		_, err := load(t, files{tokenizerFile: tiny(t, fields)})
		assert.ErrorContains(t, err, want)
	}
	added := make([]addedToken, maxAddedTotal/1000+1)
	for i := range added {
		added[i] = addedToken{ID: int32(i), Content: string(rune(i)) + strings.Repeat("a", 1000)}
	}
	_, err := newVocabulary(nil, added)
	assert.ErrorContains(t, err, "together are past the limit")

	pieces := make(map[string]int32)
	for i := range int32(maxPieceTotal/2000 + 1) {
		pieces[string(i)+strings.Repeat("a", 2000)] = i
	}
	_, err = newPieceTrie(pieces)
	assert.ErrorContains(t, err, "together are past the limit")

	lengthening := append([]byte{4, 0, 0, 0, 0, 0, 0, 0}, strings.Repeat("a", maxGrowth+1)...)
	assert.ErrorContains(t, checkGrowth(&component{Type: "Precompiled", Charsmap: lengthening}), "times longer")
}

func TestTemplatesPastALimitAreRefusedCheaply(t *testing.T) {
	tok := loadFamily(t, "gpt2")
	for source, want := range map[string]string{
		"{{ " + strings.Repeat("(", 10_000) + " }}": "more than 1024 words and signs",
		"{{ a" + strings.Repeat("|b", 5000) + " }}": "more than 1024 words and signs",
		strings.Repeat("{% for a in b %}", 200):     "nest more than 64 deep",
		"{{ " + strings.Repeat(`\"{}`, 2000) + "}}": "the tag is not closed",
	} {
		var err error
		assert.Less(t, allocs.Bytes(func() { _, err = tok.WithTemplate("test", source) }), uint64(16<<20), want)
		assert.ErrorContains(t, err, want)
	}
}

func TestFormatFillsEachFieldOnce(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "gpt2"),
		"{{ '{} {} {{}}'.format(v, none) }} {{ '{1}{0}{x}'.format(v, 1.0, x=v) }}")
	text, err := tok.render(setting("v", `"{}{1}"`))
	require.NoError(t, err)
	assert.Equal(t, "{}{1} None {} 1.0{}{1}{}{1}", text)

	tok = withTemplate(t, tok, "{{ v.format(v) if v }}")
	requireFault(t, tok, setting("v", `"`+strings.Repeat("{0}", 2000)+`"`), variablesField, "longer than")
	requireFault(t, tok, setting("v", `"{:>9}"`), variablesField, "takes only {}, {0} and {name}")
}
