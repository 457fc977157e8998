package tokenizer

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

const (
	// kimiClass is the tokenizer_class of Kimi and Moonlight. Its pattern is in Python code beside tiktoken.model.
	kimiClass = "TikTokenTokenizer"
	// kimiReserved is how many special tokens follow the ranks, whether or not the configuration names them.
	kimiReserved = 256
)

// parseTiktoken reads Kimi's tiktoken.model, whose lines are a token in base64 and its rank, which is its id.
func parseTiktoken(text string, cfg *config) (*definition, error) {
	if cfg.class != kimiClass {
		return nil, fmt.Errorf("%w, only %s", unsupported("without "+tokenizerFile+", tokenizer_class", cfg.class),
			kimiClass)
	}
	vocab := make(map[string]int32)
	var tokens []string
	for line := range strings.Lines(text) {
		encoded, rank, _ := strings.Cut(strings.TrimSpace(line), " ")
		if encoded == "" {
			continue
		}
		id := int32(len(tokens))
		raw, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || rank != strconv.Itoa(len(tokens)) {
			return nil, fmt.Errorf("%.100q is not a token in base64 and the rank %d", line, id)
		}
		token := string(appendSpelled(nil, string(raw)))
		if err := checkPieceSize(id, token); err != nil {
			return nil, err
		}
		if other, ok := vocab[token]; ok {
			return nil, fmt.Errorf("token %.100q has both id %d and id %d", raw, other, id)
		}
		vocab[token] = id
		tokens = append(tokens, token)
	}
	return &definition{
		model:        model{vocab: vocab, merges: everyMerge(tokens, vocab), ignoreMerges: true, rankByID: true},
		added:        reservedTokens(int32(len(tokens)), cfg),
		preTokenizer: byteLevelCuts(kimiWords),
		decoder:      &component{Type: "ByteLevel"},
	}, nil
}

// everyMerge lists every way to join two tokens into a third.
func everyMerge(tokens []string, vocab map[string]int32) (merges [][2]string) {
	for _, token := range tokens {
		for at := range token {
			_, hasLeft := vocab[token[:at]]
			_, hasRight := vocab[token[at:]]
			if hasLeft && hasRight {
				merges = append(merges, [2]string{token[:at], token[at:]})
			}
		}
	}
	return merges
}

// reservedTokens returns the added tokens from the id first on. The configuration may name a few past the reserved.
func reservedTokens(first int32, cfg *config) (added []addedToken) {
	end := first + kimiReserved
	for id := range cfg.added {
		if id < first+2*kimiReserved {
			end = max(end, id+1)
		}
	}
	for id := first; id < end; id++ {
		token, named := cfg.added[id]
		token.ID = id
		token.Content = cmp.Or(token.Content, fmt.Sprintf("<|reserved_token_%d|>", id))
		token.Special = token.Special || !named
		added = append(added, token)
	}
	return added
}
