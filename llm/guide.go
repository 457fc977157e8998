package llm

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/tokenizer"
)

// maxForcedDrafts is the most tokens that a sequence drafts in a step from the text that it is forced to write.
const maxForcedDrafts = 8

// guide steers one sample: by the caller's function on the logits, a grammar, and a budget for thinking.
type guide struct {
	tokenizer *tokenizer.Tokenizer
	hook      func(sample int, answer []int32, logits []float32) // or nil
	matcher   *grammar.Matcher                                   // or nil
	postponed []int32                                            // end tokens, banned while the grammar can go on

	budget        int     // tokens of thinking that are left
	endOfThinking []int32 // what is forced once the budget is spent
	forced        []int32 // the rest of that
}

// newGuide returns the guide for a prepared request, whose grammar may be nil.
func (m *Model) newGuide(r *Request, compiled *grammar.Grammar) guide {
	g := guide{tokenizer: m.tokenizer, hook: r.AdjustLogits}
	if compiled != nil {
		g.matcher = compiled.NewMatcher(m.vocabulary())
	}
	if r.IgnoreEOS {
		g.postponed = m.generation.endTokens
	}
	if r.templated && m.format().Thinks() {
		g.budget = m.thinkingBudget(r)
		g.endOfThinking = encodeSequel(m.tokenizer, m.format().EndOfThinking())
	}
	return g
}

func (g guide) clone() guide {
	if g.matcher != nil {
		g.matcher = g.matcher.Clone()
	}
	return g
}

// adjusts reports whether the guide has a say in the next token.
func (g *guide) adjusts() bool {
	return g != nil && (g.hook != nil || g.matcher != nil || len(g.forced) > 0)
}

// adjust changes the logits for the token after an answer.
func (g *guide) adjust(sample int, answer []int32, logits []float32) error {
	if g.hook != nil {
		if err := g.callHook(sample, answer, logits); err != nil {
			return err
		}
	}
	if len(g.forced) > 0 {
		for id := range logits {
			logits[id] = float32(math.Inf(-1))
		}
		logits[g.forced[0]] = 0
		return nil
	}
	if g.matcher == nil {
		return nil
	}
	if err := g.matcher.Mask(func(mask grammar.Mask) { mask.Apply(logits) }); err != nil {
		return matchError(err)
	}
	for _, id := range g.postponed {
		if int(id) < len(logits) && !g.matcher.Finished() {
			logits[id] = float32(math.Inf(-1))
		}
	}
	g.banFragments(logits)
	return nil
}

// banFragments bans the tokens that are only the start of the next token of forced text. A model that wants
// other text would pick one, such as the space before a quote, and go on from tokens that it never saw in training.
func (g *guide) banFragments(logits []float32) {
	next := g.draft(nil, 2)
	if len(next) == 0 || math.IsInf(float64(logits[next[0]]), -1) {
		return
	}
	piece := string(g.tokenizer.Piece(next[0]))
	if last, _ := utf8.DecodeLastRuneInString(piece); len(next) == 1 && unicode.IsLetter(last) {
		return // The word may go on, and then be cut elsewhere.
	}
	for end := 1; end < len(piece); end++ {
		if ids := encodeSequel(g.tokenizer, piece[:end]); len(ids) == 1 {
			logits[ids[0]] = float32(math.Inf(-1))
		}
	}
}

// callHook keeps a faulty function from failing the other requests of the batch.
func (g *guide) callHook(sample int, answer []int32, logits []float32) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("AdjustLogits has panicked: %v", reason)
		}
	}()
	g.hook(sample, slices.Clip(answer), logits)
	if id := slices.IndexFunc(logits, func(logit float32) bool { return !(logit <= math.MaxFloat32) }); id >= 0 {
		return fmt.Errorf("AdjustLogits has set the logit of token %d to %v", id, logits[id])
	}
	return nil
}

func matchError(err error) error {
	if err != nil {
		return refuse(constraintField, "the constraint cannot be followed: %v", err)
	}
	return nil
}

// accept moves past a token that has been drawn.
func (g *guide) accept(id int32) error {
	if len(g.forced) > 0 {
		g.forced = g.forced[1:]
	}
	if g.matcher == nil {
		return nil
	}
	return matchError(g.matcher.Accept(id))
}

// watchThinking is called before each token of an answer. It counts the tokens of thinking, and forces
// their end once the budget is spent and the last character is whole.
func (g *guide) watchThinking(a *answer) {
	if g.endOfThinking == nil || len(g.forced) > 0 || !a.parts.parser.Thinking() {
		return
	}
	const longestCharacter = utf8.UTFMax // in tokens
	if g.budget <= -longestCharacter || g.budget <= 0 && g.endsWithCharacter(a.ids) {
		g.forced = g.endOfThinking
	}
	g.budget--
}

func (g *guide) endsWithCharacter(ids []int32) bool {
	var tail []byte
	for _, id := range ids[max(len(ids)-utf8.UTFMax, 0):] {
		tail = append(tail, g.tokenizer.Piece(id)...)
	}
	last, size := utf8.DecodeLastRune(tail)
	return last != utf8.RuneError || size != 1
}

// draft appends up to count tokens that the answer is forced to go on with, as the tokenizer would write them.
func (g *guide) draft(drafts []int32, count int) []int32 {
	const bytesPerToken = 12 // enough for nearly all
	switch {
	case count <= 0:
		return drafts
	case len(g.forced) > 0:
		return append(drafts, g.forced[:min(count, len(g.forced))]...)
	case g.matcher == nil:
		return drafts
	}
	ids := encodeSequel(g.tokenizer, string(g.matcher.Forced(count*bytesPerToken)))
	return append(drafts, ids[:min(count, len(ids))]...)
}

// encodeSequel returns the tokens of a text that follows other text, and so gets no leading space. It returns
// nil if it cannot tell, as for a part of a character.
func encodeSequel(t *tokenizer.Tokenizer, text string) []int32 {
	if text == "" {
		return nil
	}
	for _, before := range []string{"0", "\n"} { // Few vocabularies join these to what follows.
		ids, _ := t.EncodeBare(before + text) // It fails only for invalid UTF-8.
		end := slices.IndexFunc(ids, func(id int32) bool { return strings.HasSuffix(string(t.Piece(id)), before) })
		if end >= 0 && t.Excerpt(ids[end+1:]) == text {
			return ids[end+1:]
		}
	}
	return nil
}
