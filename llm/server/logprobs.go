package server

import (
	"fmt"
	"unicode/utf8"

	"github.com/quire/quire/llm"
)

// textLogProbs is the form of /v1/completions.
type textLogProbs struct {
	Tokens  []string             `json:"tokens"`
	Chosen  []*float64           `json:"token_logprobs"`
	Top     []map[string]float64 `json:"top_logprobs"`
	Offsets []int                `json:"text_offset"`
}

func (s *Server) listLogProbs(p piece) *textLogProbs {
	n := len(p.tokens)
	list := &textLogProbs{make([]string, n), make([]*float64, n), make([]map[string]float64, n), make([]int, n)}
	for i, token := range p.tokens {
		name := s.tokenName(token.ID)
		if list.Tokens[i], list.Offsets[i] = name, token.Offset; i == 0 && p.echoed > 0 {
			continue // Nothing comes before a prompt's first token.
		}
		list.Chosen[i], list.Top[i] = new(token.LogProb), map[string]float64{name: token.LogProb}
		for _, candidate := range token.Top {
			other := s.tokenName(candidate.ID)
			if _, taken := list.Top[i][other]; taken && candidate.ID != token.ID { // Two tokens can have one text.
				other = idName(candidate.ID)
			}
			list.Top[i][other] = candidate.LogProb
		}
	}
	return list
}

// chatLogProbs is the form of /v1/chat/completions.
type chatLogProbs struct {
	Content []chatLogProb `json:"content"`
}

type chatLogProb struct {
	Token   string        `json:"token"`
	LogProb float64       `json:"logprob"`
	Bytes   []int         `json:"bytes"`
	Top     []chatLogProb `json:"top_logprobs,omitzero"`
}

func (s *Server) chatLogProbs(tokens []llm.Token) *chatLogProbs {
	entry := func(id int32, logProb float64) chatLogProb {
		e := chatLogProb{Token: s.tokenName(id), LogProb: logProb}
		for _, b := range s.piece(id) {
			e.Bytes = append(e.Bytes, int(b))
		}
		return e
	}
	list := &chatLogProbs{make([]chatLogProb, len(tokens))}
	for i, token := range tokens {
		list.Content[i] = entry(token.ID, token.LogProb)
		list.Content[i].Top = make([]chatLogProb, len(token.Top))
		for j, candidate := range token.Top {
			list.Content[i].Top[j] = entry(candidate.ID, candidate.LogProb)
		}
	}
	return list
}

func (s *Server) piece(id int32) []byte {
	if vocabulary := s.model.Tokenizer(); vocabulary != nil {
		return vocabulary.Piece(id)
	}
	return nil
}

// tokenName returns a token's text, its bytes as OpenAI spells part of a
// character, or failing both its id as vLLM does.
func (s *Server) tokenName(id int32) string {
	piece := s.piece(id)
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
