package private

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/quire/quire/messages"
)

// Symbol is a token with the extra keys that cover it: what a prefix is matched
// by, in memory and on disk.
type Symbol struct {
	Token int32
	Keys  string
}

// Spell returns the symbols of tokens that begin at index first of a sequence.
func Spell(tokens []int32, first int, keys []messages.Key) []Symbol {
	symbols := make([]Symbol, len(tokens))
	for i, token := range tokens {
		symbols[i].Token = token
	}
	for _, key := range keys {
		from, to := max(key.From-first, 0), min(endOf(key)-first, len(tokens))
		if from >= to {
			continue
		}
		// The length keeps "a" and "bc" apart from "ab" and "c".
		tagged := strconv.Itoa(len(key.Key)) + ":" + key.Key
		for i := from; i < to; i++ {
			symbols[i].Keys += tagged
		}
	}
	return symbols
}

// Common returns how many leading symbols two lists share.
func Common(a, b []Symbol) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Compare orders lists of symbols by their tokens and keys. A prefix comes first.
func Compare(a, b []Symbol) int {
	return slices.CompareFunc(a, b, func(a, b Symbol) int {
		if a.Token != b.Token {
			return cmp.Compare(a.Token, b.Token)
		}
		return cmp.Compare(a.Keys, b.Keys)
	})
}

// SaltDigest is the digest of the empty prefix.
func SaltDigest(salt string) [32]byte { return sha256.Sum256([]byte("salt:" + salt)) }

// Digest is the digest of a prefix that goes on from another by one block.
func Digest(parent [32]byte, symbols []Symbol) [32]byte {
	text := append([]byte("next:"), parent[:]...)
	for _, s := range symbols {
		text = binary.LittleEndian.AppendUint32(text, uint32(s.Token))
		text = append(binary.LittleEndian.AppendUint32(text, uint32(len(s.Keys))), s.Keys...)
	}
	return sha256.Sum256(text)
}
