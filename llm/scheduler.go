package llm

// schedule divides a step's tokens among running requests, oldest first, given
// how many each has pending. Decodes come first, so a long prompt holds up a
// stream for one chunk at most; prompts share what is left in order of arrival.
func schedule(pending []int, tokens int) (shares []int, left int) {
	shares = make([]int, len(pending))
	for _, decodes := range []bool{true, false} {
		for i, n := range pending {
			if decodes == (n == 1) {
				shares[i] = min(n, tokens)
				tokens -= shares[i]
			}
		}
	}
	return shares, tokens
}
