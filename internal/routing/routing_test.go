package routing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// node returns the bid of one that computes a token in 1 ms, and pulls one in 0.1 ms after 10 ms.
func node(name string, held int, wait float64) Bid {
	return Bid{Node: name, Held: held, Wait: wait, PerToken: 0.001, PullLatency: 0.01, PullPerToken: 0.0001}
}

func TestTheFirstTokenDecides(t *testing.T) {
	job := &Job{Prompt: 1000}
	leaving, foreign, fast, used := node("b", 900, 0), node("b", 900, 2), node("b", 0, 0.4), node("a", 0, 0)
	leaving.Unavailable, foreign.Kind, fast.PerToken, used.Recent = true, "other", 0.0005, 1
	for name, c := range map[string]struct {
		bids         []Bid
		node, source string
		seconds      float64
	}{
		"an idle holder":         {[]Bid{node("a", 0, 0), node("b", 900, 0)}, "b", "", 0.1},
		"a short wait":           {[]Bid{node("a", 0, 0), node("b", 900, 0.09)}, "b", "", 0.19},
		"a busy holder":          {[]Bid{node("a", 0, 0), node("b", 900, 0.11)}, "a", "b", 0.2},
		"only what is lacking":   {[]Bid{node("a", 800, 0), node("b", 900, 1)}, "a", "b", 0.12},
		"too little for a pull":  {[]Bid{node("a", 890, 0), node("b", 900, 1)}, "a", "", 0.11},
		"a holder that leaves":   {[]Bid{node("a", 0, 5), leaving}, "a", "b", 5.2},
		"a holder of other bits": {[]Bid{node("a", 0, 0), foreign}, "a", "", 1},
		"a faster node":          {[]Bid{node("a", 0, 0), fast}, "b", "", 0.9},
		"less recent work":       {[]Bid{used, node("b", 0, 0.4)}, "b", "", 1.4},
	} {
		best := Rank(job, c.bids)[0]
		assert.Equal(t, c.node, best.Node, name)
		assert.Equal(t, c.source, best.Source, name)
		assert.InDelta(t, c.seconds, best.Seconds, 1e-9, name)
	}
}

func TestAnOfferHoldsUntilTheNextWouldWin(t *testing.T) {
	offers := Rank(&Job{Prompt: 1000}, []Bid{node("a", 0, 0.5), node("b", 900, 0.1)})
	require.InDelta(t, 0.6, offers[0].LongestWait(offers[1]), 1e-9)
}

func TestAJobAsksALogarithmicNumberOfHolders(t *testing.T) {
	job := &Job{Stride: 32, Prompt: 32 * 20}
	for key := range Key(20) {
		job.Keys = append(job.Keys, key+1)
	}
	require.Equal(t, []Key{1, 2, 4, 8, 16}, job.Asked())
	require.Equal(t, 6*32, job.Held(func(key Key) bool { return key != 7 }))
	require.Equal(t, 20*32-1, job.Held(func(Key) bool { return true }), "the last token is always computed")
	require.Equal(t, 32, Stride(4), "a shorter one would confirm guesses at a prompt")
}

func TestLoadEndsWithItsWorkAndFadesFromTheRecent(t *testing.T) {
	var l Load
	now := time.Now()
	prompt, answers := (&Job{Prompt: 1000, Answer: 1e6}).Work(256)
	l.Add(prompt+answers, now)
	require.Equal(t, Bid{Wait: 10, Recent: 10, PerToken: 0.01}, l.Bid(100, now))
	l.Done(prompt + answers)
	require.Equal(t, Bid{Recent: 5, PerToken: 0.01}, l.Bid(100, now.Add(recentHalfLife)))
}
