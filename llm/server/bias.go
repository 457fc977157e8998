package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
)

const (
	maxBias          = 100
	maxBiasTextBytes = 64 << 10 // of all texts in logit_bias, which must be tokenized
)

// biasEntry is an entry of logit_bias as JSON decodes it: a token id or a text, and a number or false.
type biasEntry struct{ target, amount any }

// readBias reads logit_bias. A token's entries add up. The sum is clamped to ±maxBias, unless it is a ban.
func (s *modelServer) readBias(b *body) map[int32]float64 {
	bias := map[int32]float64{}
	textBytes := 0
	for _, entry := range readBiasEntries(b) {
		if text, ok := entry.target.(string); ok {
			textBytes += len(text)
		}
		if textBytes > maxBiasTextBytes {
			b.fail("logit_bias", "has more than %d bytes of text", maxBiasTextBytes)
		}
		amount := biasAmount(b, entry.amount)
		if b.err() != nil {
			return nil
		}
		for _, id := range s.biasTokens(b, entry.target) {
			bias[id] += amount
		}
	}
	for id, sum := range bias {
		if !math.IsInf(sum, -1) {
			bias[id] = min(max(sum, -maxBias), maxBias)
		}
	}
	return bias
}

// readBiasEntries reads OpenAI's object, or llama-server's list of pairs.
func readBiasEntries(b *body) (entries []biasEntry) {
	var decoded any
	b.read("logit_bias", &decoded, "an object or a list of pairs")
	switch decoded := decoded.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(decoded)) {
			entry := biasEntry{key, decoded[key]}
			if id, err := strconv.ParseInt(key, 10, 64); !errors.Is(err, strconv.ErrSyntax) {
				entry.target = float64(id)
			}
			entries = append(entries, entry)
		}
	case []any:
		for i, element := range decoded {
			pair, _ := element.([]any)
			if len(pair) != 2 {
				b.fail("logit_bias", "must have a token and its bias at index %d", i)
				return nil
			}
			entries = append(entries, biasEntry{pair[0], pair[1]})
		}
	default:
		b.fail("logit_bias", "must be an object or a list of pairs")
	}
	return entries
}

func biasAmount(b *body, decoded any) float64 {
	amount, isNumber := decoded.(float64)
	switch {
	case decoded == false: // No other entry can outweigh a ban.
		return math.Inf(-1)
	case decoded != nil && !isNumber, math.Abs(amount) > maxBias:
		b.fail("logit_bias", "has the bias %s, but each must be %d to %d, or false",
			excerpt(decoded), -maxBias, maxBias)
	}
	return amount
}

// biasTokens returns the token that an id names, or the tokens of a text.
func (s *modelServer) biasTokens(b *body, target any) []int32 {
	if id, ok := target.(float64); ok && id == math.Trunc(id) && id >= 0 && id < float64(s.model.Vocabulary) {
		return []int32{int32(id)}
	}
	if text, ok := target.(string); ok && text != "" && s.model.Tokenizer() != nil {
		tokens, err := s.model.Tokenizer().EncodeBare(text)
		if err != nil {
			b.fail("logit_bias", "has a text that cannot be tokenized: %v", err)
		}
		return tokens
	}
	b.fail("logit_bias", "has %s, which names none of the %d tokens", excerpt(target), s.model.Vocabulary)
	return nil
}

// excerpt returns the start of a decoded value's JSON, for an error.
func excerpt(value any) string {
	text, _ := json.Marshal(value) // What was decoded can be encoded.
	return fmt.Sprintf("%.20s", text)
}
