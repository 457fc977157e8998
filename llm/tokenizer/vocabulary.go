package tokenizer

import (
	"fmt"
	"slices"
)

const (
	maxUnusedIDs  = 1 << 16 // bounds the table that a damaged id could make us allocate
	maxAddedSize  = 1024    // A search may compare this many bytes at each byte of a text.
	maxAddedTotal = 2 << 20 // Each byte is a node in a trie.
)

// unmarkedTurnTokens are special although DeepSeek's files do not say so: a message could otherwise open a turn.
var unmarkedTurnTokens = []string{"<｜User｜>", "<｜Assistant｜>"}

// vocabulary holds the model's own tokens and those added to them.
type vocabulary struct {
	tokens  []string // by id; empty where an id is unused
	base    map[string]int32
	added   []*addedToken
	byText  map[string]*addedToken
	special map[int32]bool

	addedBytes int
}

func newVocabulary(base map[string]int32, added []addedToken) (*vocabulary, error) {
	v := &vocabulary{
		tokens:  make([]string, 0, len(base)+len(added)),
		base:    base,
		byText:  make(map[string]*addedToken, len(added)),
		special: make(map[int32]bool),
	}
	for token, id := range base {
		if id < 0 || int(id) >= len(base)+maxUnusedIDs {
			return nil, fmt.Errorf("token %q has id %d in a vocabulary of %d", token, id, len(base))
		}
		if err := v.assign(id, token); err != nil {
			return nil, err
		}
	}
	for _, token := range added {
		if err := v.add(token); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v *vocabulary) assign(id int32, token string) error {
	for len(v.tokens) <= int(id) {
		v.tokens = append(v.tokens, "")
	}
	if other := v.tokens[id]; other != "" && other != token {
		return fmt.Errorf("tokens %q and %q both have id %d", min(token, other), max(token, other), id)
	}
	v.tokens[id] = token
	return nil
}

// add declares an added token, or replaces an earlier declaration of it. An unexpected id is an
// error: Python would renumber the token, which then no longer matches the model's weights.
func (v *vocabulary) add(token addedToken) error {
	if token.Content == "" {
		return nil
	}
	if due := v.idFor(token.Content); token.ID != due {
		return fmt.Errorf("added token %q has id %d, but its index in the vocabulary is %d",
			token.Content, token.ID, due)
	}
	token.Special = token.Special || v.special[token.ID] || slices.Contains(unmarkedTurnTokens, token.Content)
	if token.Special {
		v.special[token.ID] = true
	}
	if earlier, ok := v.byText[token.Content]; ok {
		*earlier = token
		return nil
	}
	if len(token.Content) > maxAddedSize {
		return fmt.Errorf("added token %d has %d bytes, past the limit of %d",
			token.ID, len(token.Content), maxAddedSize)
	}
	v.addedBytes += len(token.Content)
	if v.addedBytes > maxAddedTotal {
		return fmt.Errorf("the added tokens together are past the limit of %d bytes", maxAddedTotal)
	}
	v.added = append(v.added, &token)
	v.byText[token.Content] = &token
	return v.assign(token.ID, token.Content)
}

// idFor returns the id that text has, or would get as the next added token.
func (v *vocabulary) idFor(text string) int32 {
	if id, ok := v.id(text); ok {
		return id
	}
	return int32(len(v.tokens))
}

func (v *vocabulary) id(text string) (int32, bool) {
	if token, ok := v.byText[text]; ok {
		return token.ID, true
	}
	id, ok := v.base[text]
	return id, ok && text != ""
}

func (v *vocabulary) token(id int32) (string, bool) {
	if id < 0 || int(id) >= len(v.tokens) {
		return "", false
	}
	return v.tokens[id], v.tokens[id] != ""
}
