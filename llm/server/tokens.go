package server

import (
	"context"
	"strings"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
)

// encode does not heed a client that leaves: the work would go on all the same, and
// must count against the limit on parsing for as long.
func (s *Server) encode(request llm.Request) ([]int32, error) {
	return s.model.Encode(context.Background(), request)
}

// promptField returns the field that has a request's prompt.
func promptField(b *body) string {
	if b.has("messages") {
		return "messages"
	}
	return "prompt"
}

// readPrompt reads a conversation or one prompt, and its salt.
func (s *Server) readPrompt(b *body) (request llm.Request, err error) {
	b.read("cache_salt", &request.Salt, "a string")
	if b.has("messages") {
		if b.has("prompt") {
			b.fail("prompt", "cannot stand beside messages")
		}
		request.Tokens, _, err = s.readChat(b)
		return request, err
	}
	prompts, err := s.readPrompts(b)
	if err != nil {
		return request, err
	} else if len(prompts) != 1 {
		b.fail("prompt", "must be one prompt, not %d", len(prompts))
		return request, b.err()
	}
	request.Tokens = prompts[0].tokens
	return request, nil
}

func (s *Server) tokenize(x *exchange, b *body) error {
	named := b.flag("return_token_strs")
	contentAsPrompt(b)
	b.refuse(unsupportedInTokenize)
	request, err := s.readPrompt(b)
	if err != nil {
		return err
	}
	answer := struct {
		Count   int      `json:"count"`
		Context int      `json:"max_model_len"`
		Tokens  []int32  `json:"tokens"`
		Names   []string `json:"token_strs,omitzero"`
	}{Count: len(request.Tokens), Context: s.model.ContextLength(), Tokens: append([]int32{}, request.Tokens...)}
	if named {
		answer.Names = make([]string, len(request.Tokens))
		for i, id := range request.Tokens {
			answer.Names[i] = s.tokenName(id)
		}
	}
	return x.answer(answer)
}

func (s *Server) detokenize(x *exchange, b *body) error {
	var ids tokenIDs
	if !b.read("tokens", &ids, "a list of token ids") {
		b.fail("tokens", "is required")
	} else if s.model.Tokenizer() == nil {
		b.fail("tokens", "cannot be decoded: the model has no tokenizer")
	}
	for i, id := range ids {
		if id < 0 || int(id) >= s.model.Vocabulary() {
			b.fail("tokens", "has %d at index %d, outside the vocabulary of %d", id, i, s.model.Vocabulary())
		}
	}
	if b.err() != nil {
		return b.err()
	}
	var text strings.Builder
	stream := spelling(s.model.Tokenizer(), ids)
	for _, id := range ids {
		text.WriteString(stream.Push(id))
	}
	return x.answer(map[string]string{"prompt": text.String() + stream.Flush()})
}

// spelling returns a stream that shows the special tokens among some ids.
func spelling(vocabulary *tokenizer.Tokenizer, ids []int32) *tokenizer.Stream {
	stream := vocabulary.NewStream(nil)
	stream.Show(ids)
	return stream
}
