package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLoadsAreSummedUpByNearestRank(t *testing.T) {
	var turns []turn
	for i := range time.Duration(10) {
		first := (10 - i) * time.Second
		arrivals := []time.Duration{first, first + time.Second}
		turns = append(turns, turn{arrivals: arrivals, took: 20 * time.Second, usage: usage{Completion: 2}})
	}
	load := summarize([][]turn{turns}, 4*time.Second)
	require.Equal(t, []Percentiles{{5e3, 9e3, 10e3}, {5e3, 9e3, 9e3}, {1e3, 1e3, 1e3}},
		[]Percentiles{load.FirstToken, load.LaterFirstToken, load.BetweenTokens})
	require.InDelta(t, 5, load.TokensPerSecond, 1e-9)
}

func TestOnlyTextCountsAsATokensArrival(t *testing.T) {
	var got turn
	require.NoError(t, got.read(strings.NewReader(`: ping
data: {"choices": [{"delta": {"role": "assistant", "content": null}}], "usage": null}

data:{"choices": [{"delta": {"content": "a"}}]}

data: {"choices": [], "usage": {"completion_tokens": 1}}

data: [DONE]
`), time.Now()))
	require.Len(t, got.arrivals, 1)
	require.ErrorContains(t, new(turn).read(strings.NewReader(`data: {"error": {"message": "no"}}`), time.Now()),
		`failed: "no"`)
	require.ErrorContains(t, new(turn).read(strings.NewReader(`data: {"choices": []}`), time.Now()), "without a count")
}
