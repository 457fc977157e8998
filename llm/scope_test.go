package llm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// skipped returns the tokens of a prompt that are not computed, having checked that Explain and Usage agree.
func skipped(t *testing.T, m *llm.Model, request llm.Request) int {
	t.Helper()
	request.MaxTokens = 1
	reuse, err := m.Explain(t.Context(), request)
	require.NoError(t, err)
	before := m.Counters().ComputedTokens
	usage := generate(t, m, request).Usage
	require.Equal(t, reuse.Tokens, usage.CachedTokens)
	require.EqualValues(t, usage.PromptTokens-usage.CachedTokens, m.Counters().ComputedTokens-before)
	return usage.CachedTokens
}

func TestCoarseReuseConfirmsNoGuess(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		config := llm.Config{Model: dir, CacheDir: t.TempDir()}
		m, secret := open(t, config), text(1, 80)
		victim := llm.Request{Tokens: secret, MaxTokens: 9, IgnoreEOS: true, CoarseReuse: true}
		answered := slices.Concat(secret, ids(generate(t, m, victim)))
		guess := func(tokens []int32, last int32) llm.Request {
			return llm.Request{Tokens: append(slices.Clone(tokens), last, last), CoarseReuse: true}
		}
		skipped(t, m, guess(secret[:40], 0)) // On a hybrid this leaves a checkpoint.
		for round := range int32(2) {
			for _, right := range []int{32, 41, 42, 63} {
				require.Equal(t, 32, skipped(t, m, guess(secret[:right], 1+round)))
			}
			require.Equal(t, 79, skipped(t, m, victim))
			require.Equal(t, 88, skipped(t, m, guess(answered, 1+round)))
			require.NoError(t, m.Close())
			m = open(t, config)
		}
	}, "llama")
}

func TestRequestsThatArriveTogetherShareOnlyWhatTheyMay(t *testing.T) {
	for name, c := range map[string]struct {
		first, second llm.Request
		shared        int64
	}{
		"exact":   {shared: 50},
		"coarse":  {llm.Request{CoarseReuse: true}, llm.Request{CoarseReuse: true}, 32},
		"user":    {llm.Request{User: "a", CoarseReuse: true}, llm.Request{User: "a", CoarseReuse: true}, 50},
		"users":   {llm.Request{User: "a"}, llm.Request{User: "b"}, 0},
		"tenants": {llm.Request{Tenant: "a"}, llm.Request{Tenant: "b"}, 0},
		"salts":   {llm.Request{Tenant: "a", Salt: "x"}, llm.Request{Tenant: "a"}, 0},
	} {
		m := open(t, llm.Config{Model: "testdata/lfm2"})
		c.first.Tokens, c.first.MaxTokens = slices.Concat(text(1, 50), text(2, 10)), 1
		c.second.Tokens, c.second.MaxTokens = slices.Concat(text(1, 50), text(3, 10)), 1
		together(t, m, c.first, c.second)
		require.Equal(t, 120-c.shared, m.Counters().ComputedTokens, name)
		require.Equal(t, c.shared > 0, m.Counters().Steps == 2, "%s: waiting shows in the time too", name)
	}
}

func chatOf(user, system, message string) llm.Request {
	messages := []llm.Message{{Role: "system", Content: system}, {Role: "user", Content: message}}
	return llm.Request{Messages: messages, User: user, CoarseReuse: true}
}

func TestUsersShareTheSystemPromptAndNothingAfterIt(t *testing.T) {
	m := openTiny(t)
	system, secret := "Be brief, and be kind.", strings.Repeat("my secret ", 8)
	tokens, err := m.Encode(t.Context(), chatOf("", system, secret))
	require.NoError(t, err)

	require.Zero(t, skipped(t, m, chatOf("alice", system, secret)))
	require.Equal(t, len(tokens)-1, skipped(t, m, chatOf("alice", system, secret)))
	for _, other := range []string{"bob", ""} {
		shared := m.Tokenizer().Excerpt(tokens[:skipped(t, m, chatOf(other, system, secret))])
		require.Contains(t, shared, system)
		require.NotContains(t, shared, "my")
	}
	own := m.Tokenizer().Excerpt(tokens[:skipped(t, m, chatOf("alice", system, secret[:25]+"!"))])
	require.Contains(t, own, secret[:20], "the same user reuses to the token")

	right, wrong := chatOf("eve", "Be brief, and!", "x"), chatOf("eve", "Be quiet, and!", "x")
	require.Equal(t, skipped(t, m, wrong), skipped(t, m, right), "a name is no way to guess at a system prompt")
}

func TestAShiftDoesNotMoveAUsersTextAmongTheSharedTokens(t *testing.T) {
	template := "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
	m := open(t, llm.Config{
		Model: "testdata/lfm2", ChatTemplate: template, BlockSize: 4,
		ContextShift: true, MaxContext: 100, KeepTokens: 4,
	})
	request := chatOf("alice", strings.Repeat("x ", 35), "secret")
	request.MaxTokens, request.IgnoreEOS = 40, true
	prompt, err := m.Encode(t.Context(), request)
	require.NoError(t, err)
	result := generate(t, m, request)
	require.Positive(t, result.Usage.DroppedTokens)

	context := slices.Delete(slices.Concat(prompt, ids(result)), 4, 4+result.Usage.DroppedTokens)
	require.LessOrEqual(t, skipped(t, m, llm.Request{Tokens: context}), 4)
}

func TestScoringLeavesNoEndAfterItsFirstToken(t *testing.T) {
	m, secret := openTiny(t), text(1, 20)
	_, err := m.Score(t.Context(), llm.Request{Tokens: secret[:1], CoarseReuse: true}, secret[1:])
	require.NoError(t, err)
	require.Zero(t, skipped(t, m, llm.Request{Tokens: []int32{secret[0], 0, 0}, CoarseReuse: true}))
}

func TestPurgingATenantTakesItsSaltsAndUsersAndNobodyElses(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama", CacheDir: t.TempDir()})
	requests := []llm.Request{
		{Tenant: "a"}, {Tenant: "a", Salt: "s"}, {Tenant: "a", User: "u"}, {Tenant: "b"}, {Salt: "a"},
	}
	reuse := func() (counts []int) {
		for _, request := range requests {
			request.Tokens = text(1, 40)
			counts = append(counts, skipped(t, m, request))
		}
		return counts
	}
	require.Equal(t, []int{0, 0, 0, 0, 0}, reuse())
	require.NoError(t, m.Purge(t.Context(), "a"))
	require.Equal(t, []int{0, 0, 0, 39, 39}, reuse())
	require.NoError(t, m.PurgeAll(t.Context()))
	require.Equal(t, []int{0, 0, 0, 0, 0}, reuse())
}
