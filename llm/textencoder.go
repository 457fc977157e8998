package llm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/quire/quire/llm/internal/gguf"
	"github.com/quire/quire/llm/internal/source"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
)

// textEncoder turns the texts of a model that embeds or reranks into tokens, as sentence-transformers does.
type textEncoder struct {
	source.Input
	tokenizer   *tokenizer.Tokenizer // nil if the model has none
	pairs       bool                 // each text comes with a query
	takesPrompt bool

	ending []int32   // what a chat template writes after the text; truncation keeps it
	starts [][]int32 // the encodings of each of the model's own prompts, and of none, without a text
}

func newTextEncoder(info model.Info, t *tokenizer.Tokenizer) (*textEncoder, error) {
	e := &textEncoder{Input: info.Pipeline.Input, tokenizer: t, pairs: info.Task == Reranking, takesPrompt: true}
	if t == nil {
		return e, nil
	}
	if e.Chat {
		if err := e.studyTemplate(); err != nil {
			return nil, err
		}
	}
	for _, prompt := range append(slices.Collect(maps.Values(e.Prompts)), "") {
		start, _ := e.forRequest(prompt, "", info.Context, true)("") // A request will report the error.
		e.starts = append(e.starts, start.IDs)
	}
	return e, nil
}

// studyTemplate finds out what the chat template does with each part of a request.
func (e *textEncoder) studyTemplate() error {
	usual, err := e.encodeChat("", "0", "0")
	if err != nil {
		return err
	}
	const other = "1 2 3 4"
	otherPrompt, _ := e.encodeChat(other, "0", "0") // A template may refuse a system message.
	otherQuery, queryErr := e.encodeChat("", other, "0")
	otherText, textErr := e.encodeChat("", "0", other)
	if err := errors.Join(queryErr, textErr); err != nil {
		return err
	}
	if slices.Equal(usual, otherText) || e.pairs && slices.Equal(usual, otherQuery) {
		return errors.New(`the chat template leaves out the texts: a reranker's must write the roles "query" ` +
			`and "document", and an embedder's the role "user"`)
	}
	e.takesPrompt = otherPrompt != nil && !slices.Equal(usual, otherPrompt)
	slices.Reverse(usual)
	slices.Reverse(otherText)
	e.ending = usual[:commonPrefix(usual, otherText)]
	slices.Reverse(e.ending)
	return nil
}

// forRequest returns the function that gives at most limit tokens for each of a request's texts. Its error for more
// wraps tokenizer.ErrTooLong.
func (e *textEncoder) forRequest(prompt, query string, limit int, truncate bool) func(string) (tokenizer.Input, error) {
	t := e.tokenizer.WithLimit(limit)
	prompt, query = e.lower(prompt), e.lower(query)
	pair := t.PairsWith(prompt+query, truncate)
	return func(text string) (tokenizer.Input, error) {
		text = e.lower(text)
		switch {
		case e.Chat && truncate:
			return e.truncateChat(e.chat(prompt, query, text), limit)
		case e.Chat:
			ids, err := t.EncodeChat(e.chat(prompt, query, text))
			return tokenizer.Input{IDs: ids}, err
		case e.pairs:
			return pair(text)
		}
		return t.EncodeInput(prompt+text, truncate)
	}
}

// leavesRoom reports whether truncation to a limit keeps any of a text. If not, all texts would get the same result.
func (e *textEncoder) leavesRoom(prompt, query string, limit int) bool {
	if e.pairs && !e.Chat { // These are cut too, to their share of the limit.
		prompt, query = "", ""
	}
	_, err := e.forRequest(prompt, query, limit-1, false)("")
	return !errors.Is(err, tokenizer.ErrTooLong) // Each text will report any other error.
}

func (e *textEncoder) lower(text string) string {
	if !e.Lowercase {
		return text
	}
	return cases.Lower(language.Und, cases.HandleFinalSigma(false)).String(text)
}

// truncateChat encodes a chat, and cuts what is past the limit from before the template's ending.
func (e *textEncoder) truncateChat(chat tokenizer.Chat, limit int) (tokenizer.Input, error) {
	ids, err := e.tokenizer.EncodeChat(chat)
	if err != nil || len(ids) <= limit {
		return tokenizer.Input{IDs: ids}, err
	}
	if limit <= len(e.ending) {
		return tokenizer.Input{}, fmt.Errorf("the template's own tokens leave none of the limit of %d", limit)
	}
	return tokenizer.Input{IDs: slices.Concat(ids[:limit-len(e.ending)], e.ending), Truncated: true}, nil
}

func (e *textEncoder) encodeChat(prompt, query, text string) ([]int32, error) {
	return e.tokenizer.EncodeChat(e.chat(prompt, query, text))
}

func (e *textEncoder) chat(prompt, query, text string) tokenizer.Chat {
	chat := tokenizer.Chat{Variables: e.Variables}
	add := func(role, content string) {
		chat.Messages = append(chat.Messages, Message{Role: role, Content: content})
	}
	if prompt != "" {
		add("system", prompt)
	}
	if e.pairs {
		add("query", query)
		add("document", text)
	} else {
		add("user", text)
	}
	return chat
}

// promptLength returns the number of a text's leading tokens that count as its prompt's.
func (e *textEncoder) promptLength(prompt string, limit int) int {
	if prompt == "" || e.Chat {
		return 0
	}
	input, _ := e.forRequest(prompt, "", limit, true)("") // Each text will report the error.
	length := len(input.IDs)
	if length > 0 && e.tokenizer.IsSpecial(input.IDs[length-1]) {
		length--
	}
	return length
}

// publicLength returns the number of a text's leading tokens that the model's own files spell, which are no secret.
func (e *textEncoder) publicLength(ids []int32) (length int) {
	for _, start := range e.starts {
		length = max(length, commonPrefix(start, ids))
	}
	return length
}

// readRerankTemplate returns, in Jinja, the template that llama.cpp's converter writes for a decoder that reranks.
func readRerankTemplate(path string) (string, error) {
	const key = "tokenizer.chat_template.rerank"
	file, err := gguf.Open(path)
	if err != nil {
		return "", err
	}
	template, err := gguf.GetOr(file.Metadata, key, "")
	if err := errors.Join(err, file.Close()); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if strings.Count(template, "{") != 2 || !strings.Contains(template, "{query}") ||
		!strings.Contains(template, "{document}") {
		return "", fmt.Errorf("%s: %s must be there, with {query} and {document} and no other braces", path, key)
	}
	toJinja := strings.NewReplacer("{query}", "{{ messages[-2].content }}", "{document}", "{{ messages[-1].content }}")
	return toJinja.Replace(template) + "\n", nil // Jinja drops a last newline.
}
