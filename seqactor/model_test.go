package seqactor

import (
	"slices"

	"github.com/quire/quire/messages"
)

// model is a naive sequence: a list of tokens, without blocks, runs or holes. Its methods return a
// new list. No two tokens that were computed apart have the same id.
type model []modelToken

type modelToken struct {
	messages.Token
	evicted bool // from the full layer
	// exactAfter is the id of the token before it, or 0 for the first, if it was computed as a cold
	// prefill would have. Otherwise it is -1.
	exactAfter int32
	computedAt int // its position then
}

func (m model) nextPosition() int {
	if len(m) == 0 {
		return 0
	}
	return m[len(m)-1].Position + 1
}

func (m model) lastID() int32 {
	if len(m) == 0 {
		return 0
	}
	return m[len(m)-1].ID
}

// exactLength counts the leading tokens whose keys and values are those of a cold prefill.
func (m model) exactLength() int {
	for i, token := range m {
		if token.evicted || token.Position != i || token.computedAt != i || token.exactAfter != m[:i].lastID() {
			return i
		}
	}
	return len(m)
}

func (m model) appended(id int32, position int) model {
	token := modelToken{Token: messages.Token{ID: id, Position: position}, computedAt: position, exactAfter: -1}
	if m.exactLength() == len(m) {
		token.exactAfter = m.lastID()
	}
	return append(slices.Clip(m), token)
}

func (m model) filtered(keep func(modelToken) bool) model {
	return slices.DeleteFunc(slices.Clone(m), func(token modelToken) bool { return !keep(token) })
}

func (token modelToken) in(r messages.Range) bool {
	return token.Position >= r.From && (r.To < 0 || token.Position < r.To)
}

func (m model) within(r messages.Range) model {
	return m.filtered(func(token modelToken) bool { return token.in(r) })
}

func (m model) without(r messages.Range) model {
	return m.filtered(func(token modelToken) bool { return !token.in(r) })
}

// moved gives the tokens in a range other positions, and drops those that fall below 0.
func (m model) moved(r messages.Range, to func(position int) int) model {
	moved := slices.Clone(m)
	for i, token := range m {
		if token.in(r) {
			moved[i].Position = to(token.Position)
		}
	}
	return moved.within(messages.All())
}

func (m model) inOrder() bool {
	return slices.IsSortedFunc(m, func(a, b modelToken) int { return a.Position - b.Position })
}

func (m model) tokens() (tokens []messages.Token) {
	for _, token := range m {
		tokens = append(tokens, token.Token)
	}
	return tokens
}

func (m model) ids() (ids []int32) {
	for _, token := range m {
		ids = append(ids, token.ID)
	}
	return ids
}
