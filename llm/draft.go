package llm

// A context's end is looked up by this many tokens. One alone guesses wrong too often.
const shortestGram, longestGram = 2, 4

// drafter guesses that a context goes on as it did when it last ended alike.
type drafter struct {
	most    int // tokens in a draft
	context int // the model's
}

// draft appends guesses at what follows the tokens, of which so many more are wanted.
func (d drafter) draft(drafts, tokens []int32, wanted int) []int32 {
	// A step yields one token more than it accepts.
	count := min(d.most, wanted-1, d.context-len(tokens)-1)
	if count <= 0 {
		return drafts
	}
	sequel := tokens[lastAlike(tokens):]
	for i := 0; i < count && len(sequel) > 0; i++ {
		drafts = append(drafts, sequel[i%len(sequel)]) // A sequel that reaches the end is a loop.
	}
	return drafts
}

// lastAlike returns the end of the latest among the longest earlier matches of
// the tokens' own end, or their length if there is none.
func lastAlike(tokens []int32) int {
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
