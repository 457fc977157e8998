package private

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/quire/quire/messages"
)

// KeyedToken is a token with the extra keys that cover it: what a prefix is matched
// by, in memory and on disk.
type KeyedToken struct {
	ID   int32
	Keys string
}

// WithKeys adds the extra keys to tokens that begin at index first of a sequence.
func WithKeys(tokens []int32, first int, keys []messages.Key) []KeyedToken {
	keyed := make([]KeyedToken, len(tokens))
	for i, token := range tokens {
		keyed[i].ID = token
	}
	for _, key := range keys {
		from, to := max(key.From-first, 0), min(endOf(key)-first, len(tokens))
		if from >= to {
			continue
		}
		// The length keeps "a" and "bc" apart from "ab" and "c".
		tagged := strconv.Itoa(len(key.Key)) + ":" + key.Key
		for i := from; i < to; i++ {
			keyed[i].Keys += tagged
		}
	}
	return keyed
}

// Common returns how many leading tokens two lists share.
func Common(a, b []KeyedToken) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Compare orders lists of tokens by their ids and keys. A prefix comes first.
func Compare(a, b []KeyedToken) int {
	return slices.CompareFunc(a, b, func(a, b KeyedToken) int {
		if a.ID != b.ID {
			return cmp.Compare(a.ID, b.ID)
		}
		return cmp.Compare(a.Keys, b.Keys)
	})
}

// SaltDigest is the digest of the empty prefix.
func SaltDigest(salt string) [32]byte { return sha256.Sum256([]byte("salt:" + salt)) }

// Digest is the digest of a prefix that goes on from another by one block.
func Digest(parent [32]byte, keyed []KeyedToken) [32]byte {
	text := append([]byte("next:"), parent[:]...)
	for _, s := range keyed {
		text = binary.LittleEndian.AppendUint32(text, uint32(s.ID))
		text = append(binary.LittleEndian.AppendUint32(text, uint32(len(s.Keys))), s.Keys...)
	}
	return sha256.Sum256(text)
}

// WithoutKeys undoes WithKeys for the tokens of a whole prefix.
func WithoutKeys(keyed []KeyedToken) (tokens []int32, keys []messages.Key) {
	for i, token := range keyed {
		tokens = append(tokens, token.ID)
		for rest := token.Keys; rest != ""; {
			digits, text, _ := strings.Cut(rest, ":")
			length, _ := strconv.Atoi(digits) // WithKeys has written it.
			keys = append(keys, messages.Key{From: i, To: i + 1, Key: text[:length]})
			rest = text[length:]
		}
	}
	return tokens, keys
}
