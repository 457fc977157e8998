package tokenizer

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func repacked(t *testing.T, tok *Tokenizer) *Tokenizer {
	data, err := tok.Pack()
	require.NoError(t, err)
	unpacked, err := Unpack(data)
	require.NoError(t, err)
	return unpacked
}

func TestAnUnpackedTokenizerIsTheSame(t *testing.T) {
	const text = "Grüße,  世界!\n 12345 😀"
	families, err := os.ReadDir(familyDir(""))
	require.NoError(t, err)
	digests := map[[32]byte]bool{}
	for _, family := range families {
		tokenizers := []*Tokenizer{loadFamily(t, family.Name())}
		if fromGGUF, err := LoadGGUF(filepath.Join(familyDir(family.Name()), "vocabulary.gguf")); err == nil {
			tokenizers = append(tokenizers, fromGGUF, withTemplate(t, fromGGUF, "{{ messages }}"))
			require.NotEqual(t, fromGGUF.Digest(), tokenizers[2].Digest())
		}
		for _, tok := range tokenizers {
			unpacked, ids := repacked(t, tok), encode(t, tok, text)
			require.Equal(t, ids, encode(t, unpacked, text), family.Name())
			require.Equal(t, tok.Decode(ids), unpacked.Decode(ids), family.Name())
			require.Equal(t, tok.Named("eos_token"), unpacked.Named("eos_token"), family.Name())
			require.Equal(t, tok.Template(), unpacked.Template(), family.Name())
			require.Equal(t, tok.Digest(), unpacked.Digest(), family.Name())
		}
		digests[tokenizers[0].Digest()] = true
	}
	require.Greater(t, len(digests), len(families)/2)

	_, err = Unpack([]byte("text"))
	require.ErrorContains(t, err, "no packed tokenizer")
}
