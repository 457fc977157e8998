package server

import (
	"fmt"
	"unicode/utf8"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
)

// scoredToken is what logprobs need of a token.
type scoredToken struct {
	id      int32
	offset  int
	logProb float64
	top     []llm.Candidate
	part    string // in a chat, its text if the content has only some of it
}

func scoredOf(token llm.Token) scoredToken {
	return scoredToken{id: token.ID, offset: token.Offset, logProb: token.LogProb, top: token.Top}
}

// listLogProbs returns logprobs in the format of /v1/completions.
func (s *modelServer) listLogProbs(p piece) object {
	echoed := p.echo.scored()
	column := func(cell func(token *scoredToken, first bool) any) list {
		return listOf(len(echoed)+len(p.scored), func(i int) any {
			if i < len(echoed) {
				return cell(&echoed[i], i == 0)
			}
			return cell(&p.scored[i-len(echoed)], false)
		})
	}
	// Nothing comes before a prompt's first token, so it has no logprob.
	ifScored := func(cell func(*scoredToken) any) list {
		return column(func(token *scoredToken, first bool) any {
			if first {
				return nil
			}
			return cell(token)
		})
	}
	return object{
		{"tokens", column(func(token *scoredToken, _ bool) any { return tokenName(s.model.Tokenizer(), token.id) })},
		{"token_logprobs", ifScored(func(token *scoredToken) any { return token.logProb })},
		{"top_logprobs", ifScored(s.alternatives)},
		{"text_offset", column(func(token *scoredToken, _ bool) any { return token.offset })},
	}
}

func (s *modelServer) alternatives(token *scoredToken) any {
	top := map[string]float64{tokenName(s.model.Tokenizer(), token.id): token.logProb}
	for _, candidate := range token.top {
		name := tokenName(s.model.Tokenizer(), candidate.ID)
		if _, taken := top[name]; taken && candidate.ID != token.id { // Two tokens can have one text.
			name = idName(candidate.ID)
		}
		top[name] = candidate.LogProb
	}
	return top
}

type chatLogProb struct {
	Token   string        `json:"token"`
	LogProb float64       `json:"logprob"`
	Bytes   []int         `json:"bytes"`
	Top     []chatLogProb `json:"top_logprobs,omitzero"`
}

// chatLogProbs returns logprobs in the format of /v1/chat/completions and /v1/responses.
func chatLogProbs(vocabulary *tokenizer.Tokenizer, tokens []scoredToken) list {
	entry := func(name string, bytes []byte, logProb float64) chatLogProb {
		e := chatLogProb{Token: name, LogProb: logProb}
		for _, b := range bytes {
			e.Bytes = append(e.Bytes, int(b))
		}
		return e
	}
	return listOf(len(tokens), func(i int) any {
		token := &tokens[i]
		e := entry(tokenName(vocabulary, token.id), pieceOf(vocabulary, token.id), token.logProb)
		if token.part != "" {
			e = entry(token.part, []byte(token.part), token.logProb)
		}
		e.Top = make([]chatLogProb, len(token.top))
		for j, candidate := range token.top {
			e.Top[j] = entry(tokenName(vocabulary, candidate.ID), pieceOf(vocabulary, candidate.ID), candidate.LogProb)
		}
		return e
	})
}

func pieceOf(vocabulary *tokenizer.Tokenizer, id int32) []byte {
	if vocabulary != nil {
		return vocabulary.Piece(id)
	}
	return nil
}

// tokenName returns a token's text. For part of a character it returns the bytes in OpenAI's
// notation, and for a token without text its id in vLLM's.
func tokenName(vocabulary *tokenizer.Tokenizer, id int32) string {
	piece := pieceOf(vocabulary, id)
	if len(piece) == 0 {
		return idName(id)
	} else if utf8.Valid(piece) {
		return string(piece)
	}
	name := "bytes:"
	for _, b := range piece {
		name += fmt.Sprintf(`\x%02x`, b)
	}
	return name
}

func idName(id int32) string { return fmt.Sprintf("token_id:%d", id) }
