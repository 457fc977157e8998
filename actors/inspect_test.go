package actors_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

func TestExplain(t *testing.T) {
	r := start(t, 16)
	r.fill(count(0, 10)...).Close()
	before := r.stats()
	for _, c := range []struct {
		prompt messages.Prompt
		tokens int
		reason messages.Reason
	}{
		{messages.Prompt{Tokens: count(0, 7)}, 6, messages.LastToken},
		{messages.Prompt{Tokens: count(0, 30)}, 10, messages.Exhausted},
		{messages.Prompt{Tokens: append(count(0, 5), 9, 9)}, 5, messages.Diverged},
		{messages.Prompt{Tokens: append(count(0, 4), 9, 9)}, 4, messages.Diverged},
		{messages.Prompt{Tokens: count(0, 7), Salt: "other"}, 0, messages.Exhausted},
	} {
		reuse, err := r.Explain(t.Context(), c.prompt)
		require.NoError(t, err)
		require.Equal(t, messages.Reuse{Tokens: c.tokens, Matched: c.tokens, Reason: c.reason}, reuse)
	}
	require.Equal(t, before, r.stats())

	reuse, err := start(t, 16, withoutPrefixCache).Explain(t.Context(), messages.Prompt{})
	require.NoError(t, err)
	require.Equal(t, messages.Disabled, reuse.Reason)
}

func TestDump(t *testing.T) {
	r := start(t, 8)
	r.fill(90, 91).Close()
	a := r.run(messages.Prompt{Tokens: count(10, 6), Label: "alice"})
	b := r.run(messages.Prompt{Tokens: []int32{10, 11, 12, 13, 7}})
	require.NoError(t, b.SetLabel(t.Context(), "bob\n"))
	b.remove(1, 3)
	r.begin(a.with(1, 2, 3))

	dump, err := r.Dump(t.Context())
	require.NoError(t, err)
	require.Equal(t, `3.0 KiB held, 768 B cached, 2.3 KiB free; sequences: 2; tokens: 9, distinct: 7
group 0 (full, 2×8+8): 4 blocks held, 1 of them shared, 1 cached; 1 hits, 0 evictions
     0  ~*ab+...
        a alice  b "bob\n"  + in a step, or pinned  * shared  ~ cached  . free
sequence alice: 6 tokens
  positions 0-3         block 1       slots 0-3     [10 11 12 13]
  positions 4-5         block 2       slots 0-1     [14 15]
sequence "bob\n": 3 tokens, none at 1-2
  positions 0           block 1       slots 0       [10]
  positions 3           block 1       slots 3       [13]
  positions 4           block 3       slots 0       [7]
`, dump.String())

	dump.Decode(func(tokens []int32) string { return fmt.Sprintf("<%d>", tokens[0]) })
	require.Contains(t, dump.ByBlock(), `block 1 of group 0
  slots 0       positions 0           alice "bob\n" (cached) "<10>"
  slots 1-2     positions 1-2         alice (cached)   "<11>"
`)

	text, err := json.Marshal(dump)
	require.NoError(t, err)
	var again actors.Dump
	require.NoError(t, json.Unmarshal(text, &again))
	require.Equal(t, dump, &again)
}
