package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// standardTokens are the names that transformers knows, in the order in which it adds them.
var standardTokens = []string{
	"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token",
}

// config is what tokenizer_config.json and special_tokens_map.json add to tokenizer.json.
//
// As in transformers 5, the post-processor overrides add_bos_token and add_eos_token.
type config struct {
	added          map[int32]addedToken
	named          map[string]tokenRef
	unnamed        []tokenRef
	chatTemplate   json.RawMessage
	truncationSide string
	class          string
}

// tokenRef names a special token, by its text or as an object with flags.
type tokenRef addedToken

func (t *tokenRef) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*addedToken)(t))
	}
	return json.Unmarshal(data, &t.Content)
}

// parse reads one file. Its named tokens replace those of a file read earlier.
func (c *config) parse(text string) error {
	var splitSpecial bool
	fields := map[string]any{
		"added_tokens_decoder": &c.added,
		"chat_template":        &c.chatTemplate,
		"truncation_side":      &c.truncationSide,
		"tokenizer_class":      &c.class,
		"split_special_tokens": &splitSpecial,
	}
	named := make(map[string]tokenRef)
	r := &jsonReader{text: text}
	r.object(func(key string) {
		extra := key == "additional_special_tokens" || key == "extra_special_tokens"
		switch next := r.peek(); {
		case extra && next == '{':
			r.decode(key, &named)
		case extra:
			var tokens []tokenRef
			r.decode(key, &tokens)
			c.unnamed = append(c.unnamed, tokens...)
		case slices.Contains(standardTokens, key), strings.HasSuffix(key, "_token") && next == '"':
			var token tokenRef
			r.decode(key, &token)
			named[key] = token
		default:
			r.field(key, fields)
		}
	})
	if err := r.finish(); err != nil {
		return err
	}
	if splitSpecial {
		return unsupported("split_special_tokens", true)
	}
	if c.named == nil {
		c.named = named
	}
	maps.Copy(c.named, named)
	return nil
}

// extend adds the configured tokens to vocab. A named token that is not yet an
// added one becomes special, with a new id if need be.
func (c *config) extend(vocab *vocabulary) error {
	for _, id := range slices.Sorted(maps.Keys(c.added)) {
		token := c.added[id]
		token.ID = id
		if err := vocab.add(token); err != nil {
			return fmt.Errorf("added_tokens_decoder: %w", err)
		}
	}
	var refs []tokenRef
	for _, name := range slices.Concat(standardTokens, slices.Sorted(maps.Keys(c.named))) {
		refs = append(refs, c.named[name])
	}
	for _, ref := range append(refs, c.unnamed...) {
		if vocab.byText[ref.Content] != nil {
			continue
		}
		ref.ID = vocab.idFor(ref.Content)
		ref.Special = true
		if err := vocab.add(addedToken(ref)); err != nil {
			return err
		}
	}
	return nil
}

// tokenNames returns the text of each named token that is set.
func (c *config) tokenNames() map[string]string {
	names := make(map[string]string, len(c.named))
	for name, token := range c.named {
		if token.Content != "" {
			names[name] = token.Content
		}
	}
	return names
}

// templateSources reads a chat_template field: null, one template, or a list of
// named ones, of which transformers takes "tool_use" for a chat with tools.
func templateSources(field json.RawMessage) (source, forTools string, err error) {
	if err := json.Unmarshal(field, &source); err == nil || len(field) == 0 {
		return source, "", nil
	}
	var list []struct{ Name, Template string }
	if err := json.Unmarshal(field, &list); err != nil {
		return "", "", errors.New("chat_template is neither a string nor a list of named templates")
	}
	named := make(map[string]string)
	for _, entry := range list {
		named[entry.Name] = entry.Template
	}
	if named["default"] == "" && named["tool_use"] == "" {
		return "", "", errors.New(`chat_template lists no template named "default"`)
	}
	return named["default"], named["tool_use"], nil
}
