package llm

// The lengths of the n-grams that are looked up, in tokens. A single token guesses wrong too often.
const shortestGram, longestGram = 2, 4

// drafter guesses the tokens after a context. Its first guess is the text that the answer is forced to go on
// with. Its second is the draft model's. Without one it is n-gram speculation (prompt lookup): it finds the context's
// last tokens earlier in the context, and proposes the tokens that followed them there.
type drafter struct {
	forced   int // most tokens in a draft of forced text
	most     int // most tokens in a draft from the draft model or n-grams
	hasModel bool
	context  int // the context's length in tokens
}

// draft appends guesses at what follows the tokens, or placeholders for those of the draft model. The answer may
// have at most wanted more tokens.
func (d drafter) draft(drafts, tokens []int32, g *guide, wanted int) (_ []int32, placeholders bool) {
	// A step yields one token more than it accepts.
	room := min(wanted-1, d.context-len(tokens)-1)
	drafts = g.draft(drafts, min(d.forced, room))
	count := min(d.most, room)
	if len(drafts) > 0 || count <= 0 {
		return drafts, false
	}
	if d.hasModel {
		// The last guess is computed again in the next step, so no context shift may come between the two.
		return append(drafts, make([]int32, min(count, d.context-len(tokens)-2))...), true
	}
	sequel := tokens[ngramMatchEnd(tokens):]
	for i := 0; i < count && len(sequel) > 0; i++ {
		drafts = append(drafts, sequel[i%len(sequel)]) // A sequel that reaches the end is a loop.
	}
	return drafts, false
}

// ngramMatchEnd finds the longest suffix of tokens that also occurs earlier, and returns the index after its
// latest such occurrence. Without a match it returns len(tokens).
func ngramMatchEnd(tokens []int32) int {
	n := len(tokens)
	best, longest := n, shortestGram-1
	for end := n - 1; end > 0 && longest < longestGram; end-- {
		length := 0
		for length < min(end, longestGram) && tokens[end-1-length] == tokens[n-1-length] {
			length++
		}
		if length > longest {
			best, longest = end, length
		}
	}
	return best
}
