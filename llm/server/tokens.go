package server

import (
	"context"
	"net/http"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
)

// encoder turns a request's prompt into Tokens. It is Model.Prepare, or encodeWhole.
type encoder func(context.Context, llm.Request) (llm.Request, error)

// run ignores cancellation: the work would go on after the client has left, and must
// count against the budget until it ends.
func (e encoder) run(request llm.Request) (llm.Request, error) {
	return e(context.Background(), request)
}

// encodeWhole returns the encoder that neither refuses a long prompt nor cuts it.
func encodeWhole(model served) encoder {
	return func(ctx context.Context, request llm.Request) (llm.Request, error) {
		tokens, err := model.Encode(ctx, request)
		request.Tokens, request.Text, request.Messages = tokens, "", nil
		return request, err
	}
}

// promptField returns the field that has a request's prompt.
func promptField(b *body) string {
	if b.has("messages") {
		return "messages"
	}
	return "prompt"
}

// readPrompt reads a conversation or one prompt, with its tenant, user and salt.
func (s *Server) readPrompt(x *exchange, b *body, encode encoder) (llm.Request, error) {
	scope := readScope(x, b)
	if b.has("messages") {
		if b.has("prompt") {
			b.fail("prompt", "cannot stand beside messages")
		}
		readConstraint(b, &scope) // Where tools are described in words, those depend on it.
		chat := readChat(b, scope)
		if b.err() != nil {
			return llm.Request{}, b.err()
		}
		request, err := encode.run(chat)
		return request, renamed(err, "messages")
	}
	prompts, err := readPrompts(b, scope, encode)
	if err != nil {
		return llm.Request{}, err
	} else if len(prompts) != 1 {
		b.fail("prompt", "must be one prompt, not %d", len(prompts))
		return llm.Request{}, b.err()
	}
	return prompts[0].request, nil
}

func (s *Server) tokenize(x *exchange, b *body) error {
	named := b.flag("return_token_strs")
	contentAsPrompt(b)
	b.refuse(unsupportedInTokenize)
	model, err := s.anyModel(x, nameIn(b))
	if err != nil {
		return err
	}
	request, err := s.readPrompt(x, b, encodeWhole(model))
	if err != nil {
		return err
	}
	tokens := request.Tokens
	if err := s.hold(x, request.User, requestBytes+4*int64(len(tokens))); err != nil {
		return err
	}
	answer := object{{"count", len(tokens)}, {"max_model_len", model.Context}, {"tokens", listOfIDs(tokens)}}
	if named {
		names := listOf(len(tokens), func(i int) any { return tokenName(model.Tokenizer(), tokens[i]) })
		answer = append(answer, member{"token_strs", names})
	}
	return x.answer(answer)
}

// tokenizerInfo answers as vLLM does, with the part of tokenizer_config.json that clients read.
func (s *Server) tokenizerInfo(x *exchange) error {
	model, err := s.anyModel(x, x.request.URL.Query().Get("model"))
	if err != nil {
		return err
	}
	vocabulary := model.Tokenizer()
	if vocabulary == nil {
		return &statusError{http.StatusNotFound, "tokenizer_not_found", "the model has no tokenizer"}
	}
	info := object{{"model_max_length", model.Context}}
	for _, name := range []string{"bos_token", "eos_token", "pad_token", "unk_token"} {
		info = append(info, member{name, textOrNull(vocabulary.Named(name))})
	}
	return x.answer(append(info, member{"chat_template", textOrNull(vocabulary.Template())}))
}

func listOfIDs(ids []int32) list { return listOf(len(ids), func(i int) any { return ids[i] }) }

func (s *Server) detokenize(x *exchange, b *body) error {
	model, err := s.anyModel(x, nameIn(b))
	if err != nil {
		return err
	}
	var ids tokenIDs
	b.read("tokens", &ids, "a list of token ids")
	if !b.has("tokens") {
		b.missing("tokens")
	} else if model.Tokenizer() == nil {
		b.fail("tokens", "cannot be decoded: the model has no tokenizer")
	}
	for i, id := range ids {
		if id < 0 || int(id) >= model.Vocabulary {
			b.fail("tokens", "has %d at index %d, outside the vocabulary of %d", id, i, model.Vocabulary)
		}
	}
	if b.err() != nil {
		return b.err()
	}
	if err := s.hold(x, "", requestBytes+4*int64(cap(ids))); err != nil {
		return err
	}
	return x.answer(object{{"prompt", decodeTokens(model.Tokenizer(), ids, ids)}})
}

// decodeTokens returns the text of tokens: one part for each token, and a last part for pending bytes.
// Special tokens appear only if they are in shown.
func decodeTokens(vocabulary *tokenizer.Tokenizer, tokens, shown []int32) text {
	return func(yield func(string) bool) {
		stream := vocabulary.NewStream(nil)
		for _, id := range shown {
			if vocabulary.IsSpecial(id) {
				stream.Show([]int32{id})
			}
		}
		for _, id := range tokens {
			if !yield(stream.Push(id)) {
				return
			}
		}
		yield(stream.Flush())
	}
}
