package tokenizer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The values of tokenizer.ggml.token_type.
const (
	normalToken = iota + 1
	unknownToken
	controlToken
	userDefinedToken // added, but not special
	unusedToken      // pads the vocabulary to the size of the embeddings
	byteToken
)

// ggufRoles maps transformers' names for tokens to GGUF's, misspelling and all.
var ggufRoles = map[string]string{
	"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding", "mask": "mask", "eot": "eot", "eom": "eom",
	"cls": "cls", "sep": "seperator", //nolint:misspell
}

// turnEnders end generation in any file that has them. GGUF has room for one
// eos id, where generation_config.json lists several.
var turnEnders = []string{
	"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>",
	"<end_of_turn>", "<｜end▁of▁sentence｜>", "<turn|>", "<|return|>", "<|call|>",
}

// controlEnders end generation only as control tokens: in Qwen and Gemma, "</s>" is an HTML tag.
var controlEnders = []string{"</s>", "<eos>", "<EOT>", "[EOS]", "[EOT]", "<|tool_response>", "<end_of_utterance>"}

// padding matches the names with which converters fill the vocabulary. Some give them the type of added tokens.
var padding = regexp.MustCompile(`^\[PAD\d+\]$`)

// ggufVocabulary is a file's list of tokens.
type ggufVocabulary struct {
	tokens []string
	types  []int64
	ids    map[string]int32 // of the tokens that are in use
	roles  map[string]int32 // by the keys of ggufRoles
}

func readGGUFVocabulary(k *ggufKeys, kind ggufKind) *ggufVocabulary {
	v := &ggufVocabulary{tokens: ggufKey(k, "tokens", []string{}), types: ggufKey[[]int64](k, "token_type", nil)}
	untyped := v.types == nil
	if untyped {
		v.types = slices.Repeat([]int64{normalToken}, len(v.tokens))
	}
	if len(v.tokens) == 0 {
		k.fail(fmt.Errorf("%stokens is missing or empty", ggufPrefix))
	}
	if ok := v.checkLength(k, "token_type", len(v.types)); !ok {
		return v
	}
	if kind.respell != nil {
		for id, token := range v.tokens {
			v.tokens[id] = kind.respell(token, v.types[id])
		}
	}
	v.index(k)
	v.readRoles(k, kind.usualRoles)
	for _, id := range v.roles {
		// A normal token stays so: its role may stem from a careless id in config.json.
		if untyped || v.types[id] == userDefinedToken {
			v.types[id] = controlToken
		}
	}
	return v
}

func (v *ggufVocabulary) checkLength(k *ggufKeys, name string, length int) bool {
	if length != len(v.tokens) {
		k.fail(fmt.Errorf("%s%s has %d entries for %d tokens", ggufPrefix, name, length, len(v.tokens)))
	}
	return k.err == nil
}

func (v *ggufVocabulary) index(k *ggufKeys) {
	v.ids = make(map[string]int32, len(v.tokens))
	for id, token := range v.tokens {
		if token == "" || v.types[id] == unusedToken || v.types[id] == userDefinedToken && padding.MatchString(token) {
			v.types[id] = unusedToken
			continue
		}
		if err := checkUTF8(token); err != nil {
			k.fail(fmt.Errorf("token %d: %w", id, err))
		}
		if other, ok := v.ids[token]; ok {
			k.fail(fmt.Errorf("token %.100q has both id %d and id %d", token, other, id))
		}
		v.ids[token] = int32(id)
		if controlsTurns(token, v.types[id]) {
			v.types[id] = controlToken
		}
	}
}

// controlsTurns recognizes the special tokens that older converters failed to
// mark, which a message could otherwise spell to end its turn.
func controlsTurns(token string, tokenType int64) bool {
	if token[0] != '<' {
		return false
	}
	barred := strings.HasPrefix(token, "<|") && strings.HasSuffix(token, "|>") ||
		strings.HasPrefix(token, "<｜") && strings.HasSuffix(token, "｜>")
	return barred && tokenType == userDefinedToken || token == "<start_of_turn>" || slices.Contains(turnEnders, token)
}

func (v *ggufVocabulary) readRoles(k *ggufKeys, usual map[string]string) {
	v.roles = make(map[string]int32)
	for role, token := range usual {
		if id, ok := v.ids[token]; ok && v.types[id] != userDefinedToken {
			v.roles[role] = id
		}
	}
	for role, name := range ggufRoles {
		// Files in use have ids out of range, such as -1 as an unsigned number, for "none".
		if id := ggufKey(k, name+"_token_id", -1); id >= 0 && id < len(v.tokens) && v.types[id] != unusedToken {
			v.roles[role] = int32(id)
		}
	}
}

func (v *ggufVocabulary) added() (added []addedToken) {
	for id, token := range v.tokens {
		if t := v.types[id]; t == controlToken || t == unknownToken || t == userDefinedToken {
			added = append(added, addedToken{ID: int32(id), Content: token, Special: t != userDefinedToken})
		}
	}
	return added
}

// unk returns the unknown token, or nil.
func (v *ggufVocabulary) unk() *string {
	if id, ok := v.roles["unk"]; ok {
		return &v.tokens[id]
	}
	return nil
}

// frame puts BOS and EOS around a text, if the file asks for them or they are usual. Only a tokenizer that ends a text
// takes a pair: as T5 does or, if it also starts one, as RoBERTa does.
func (v *ggufVocabulary) frame(k *ggufKeys, usuallyBOS, usuallyEOS bool) frame {
	bos := v.framing(k, "bos", usuallyBOS)
	eos := v.framing(k, "eos", usuallyEOS)
	single := slices.Concat(bos, bareFrame.single, eos)
	switch {
	case eos == nil:
		return frame{single: single}
	case bos == nil:
		return frame{single, slices.Concat(single, layout{textSlot(1, 0)}, eos)}
	}
	return robertaFrame(bos[0].id, eos[0].id)
}

// framing returns the token of a role, such as BOS, if the file asks to add it to every text.
func (v *ggufVocabulary) framing(k *ggufKeys, role string, usually bool) layout {
	_, ok := v.roles[role]
	if !ggufKey(k, "add_"+role+"_token", usually && ok) {
		return nil
	}
	return v.slotOf(k, role)
}

func (v *ggufVocabulary) slotOf(k *ggufKeys, role string) layout {
	id, ok := v.roles[role]
	if !ok {
		k.fail(fmt.Errorf("%s is added to every text, but %s%s_token_id names no token",
			strings.ToUpper(role), ggufPrefix, role))
	}
	return layout{tokenSlot(id, 0)}
}

func (v *ggufVocabulary) tokenNames() map[string]string {
	names := make(map[string]string, len(v.roles))
	for role, id := range v.roles {
		names[role+"_token"] = v.tokens[id]
	}
	return names
}

func (v *ggufVocabulary) turnEnds(k *ggufKeys) (ids []int32) {
	for _, id := range ggufKey[[]int64](k, "eos_token_ids", nil) { // Ollama's copy of generation_config.json
		if id >= 0 && id < int64(len(v.tokens)) && v.types[id] != unusedToken {
			ids = append(ids, int32(id))
		}
	}
	for _, role := range []string{"eot", "eom"} {
		if id, ok := v.roles[role]; ok {
			ids = append(ids, id)
		}
	}
	for _, token := range slices.Concat(turnEnders, controlEnders) {
		if id, ok := v.ids[token]; ok && v.types[id] == controlToken {
			ids = append(ids, id)
		}
	}
	if _, harmony := v.ids["<|call|>"]; harmony { // There <|end|> parts the messages of one reply.
		ids = slices.DeleteFunc(ids, func(id int32) bool { return v.tokens[id] == "<|end|>" })
	}
	return ids
}
