package messages

import "sort"

// Granularity limits where a hit in the prefix cache may end. With reuse to the exact token,
// whoever shares a salt can recover another's prompt by guessing one token at a time.
//
// A hit may end at the lengths below, and where an earlier prompt or sequence ended. Nothing
// that a sequence skips or that Explain reports depends on the tokens between two such
// lengths, unless all of them match. The zero value allows every length.
type Granularity struct {
	// Multiple allows the lengths that it divides.
	Multiple int
	// Boundaries are further lengths, in rising order, such as the ends of messages.
	Boundaries []int
	// ExactFrom, if above 0, allows every length from it on. Use it where a Key makes the
	// rest of the prompt private.
	ExactFrom int
}

// Floor returns the longest length up to n that the fields allow.
func (g Granularity) Floor(n int) int {
	if g.Multiple <= 1 || g.ExactFrom > 0 && n >= g.ExactFrom {
		return n
	}
	floor := n - n%g.Multiple
	if i := sort.SearchInts(g.Boundaries, n+1); i > 0 {
		floor = max(floor, g.Boundaries[i-1])
	}
	return floor
}
