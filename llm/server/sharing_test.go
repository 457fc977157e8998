package server_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

var threeTenants = server.Options{Keys: []server.Key{
	{Name: "alice", Secret: "a"}, {Name: "bob", Secret: "b"}, {Name: "root", Secret: "r", Admin: true},
}}

func as(key string, headers ...string) []string {
	return append(headers, "Authorization", "Bearer "+key)
}

func counting(first, n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = int32(first + i)
	}
	return tokens
}

// cached returns what a completion reuses, having checked that against explain and the work that was done.
func (s *site) cached(fields string, headers ...string) int {
	s.t.Helper()
	route := "/v1/completions"
	if strings.Contains(fields, `"messages"`) {
		route = "/v1/chat/completions"
	}
	explained := get[struct{ Tokens int }](s, "/cache/explain", "{"+fields+"}", headers...)
	before := s.model.Counters().ComputedTokens
	usage := get[struct {
		Usage struct {
			Prompt  int `json:"prompt_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}](s, route, `{"max_tokens": 1, `+fields+"}", headers...).Usage
	require.Equal(s.t, explained.Tokens, usage.Details.Cached)
	require.EqualValues(s.t, usage.Prompt-usage.Details.Cached, s.model.Counters().ComputedTokens-before)
	return usage.Details.Cached
}

func promptOf(tokens []int32, more ...int32) string {
	return `"prompt": ` + list(slices.Concat(tokens, more))
}

func TestNoGuessOfOneTokenIsConfirmed(t *testing.T) {
	secret := counting(10, 50)
	for _, how := range []string{"/v1/completions", "/cache/pin"} {
		s := launch(t, llm.Config{Model: tiny}, server.Options{})
		get[any](s, how, "{"+promptOf(secret)+"}")
		for right := 1; right < len(secret); right++ {
			// Cached guesses would be hits of their own.
			explained := func(guess int32) string {
				return s.call("/cache/explain", "{"+promptOf(secret[:right], guess, 5)+"}").text
			}
			if right+1 != 32 && right+1 != len(secret) {
				require.Equal(t, explained(9), explained(secret[right]), "at token %d", right)
			}
		}
		require.Equal(t, 32, s.cached(promptOf(secret[:45], 5)))
		require.Equal(t, 49, s.cached(promptOf(secret)))
		require.Equal(t, 50, s.cached(promptOf(secret, 5, 5)))
	}
}

func TestASaltKeepsReuseExactInTheBodyOrTheHeader(t *testing.T) {
	s, tokens := launch(t, llm.Config{Model: tiny}, threeTenants), counting(10, 50)
	require.Zero(t, s.cached(promptOf(tokens), as("a", "X-Cache-Salt", "pepper")...))
	require.Equal(t, 45, s.cached(promptOf(tokens[:45], 5, 5)+`, "cache_salt": "pepper"`, as("a")...))
	require.Zero(t, s.cached(promptOf(tokens), as("a")...))
	require.Zero(t, s.cached(promptOf(tokens), as("b", "X-Cache-Salt", "pepper")...))
	for _, header := range []string{"other", "\xff"} {
		const body = `{"prompt": "a", "cache_salt": "pepper"}`
		refused := s.call("/v1/completions", body, as("a", "X-Cache-Salt", header)...)
		require.Contains(t, refused.text, `"param":"cache_salt"`)
	}
}

func TestEndUsersShareOnlyTheSystemPrompt(t *testing.T) {
	system := strings.Repeat("Be kind. ", 6)
	chat := func(message, field, name string) string {
		return fmt.Sprintf(`"messages": [{"role": "system", "content": %q}, {"role": "user", "content": %q}], %q: %q`,
			system, message, field, name)
	}
	secret := strings.Repeat("0123456789", 8)
	for _, field := range []string{"user", "safety_identifier", "prompt_cache_key"} {
		s := launch(t, llm.Config{Model: tiny}, server.Options{})
		s.cached(chat(secret, field, "alice"))
		shared := s.cached(chat("hello", field, "bob"))
		require.Greater(t, shared, len(system)/2)
		require.Equal(t, shared, s.cached(chat(secret, field, "eve")), field)
		require.Equal(t, shared, s.cached(chat(secret, field, "")), field)

		more, fewer := s.cached(chat(secret[:71]+"x", field, "alice")), s.cached(chat(secret[:70]+"x", field, "alice"))
		require.Greater(t, fewer, shared)
		require.Equal(t, field != "prompt_cache_key", more > fewer, "only one person's reuse is exact")
	}
}

func TestTenantsShareNothing(t *testing.T) {
	config := llm.Config{Model: tiny, CacheDir: t.TempDir()}
	options := threeTenants
	options.ShowTokens = true
	s, prompt := launch(t, config, options), promptOf(counting(10, 40))
	require.Zero(t, s.cached(prompt, as("a")...))
	pin := get[struct{ ID string }](s, "/cache/pin", "{"+promptOf(counting(100, 9))+"}", as("a")...)

	dump := get[actors.Dump](s, "/cache", "", as("b")...)
	require.Empty(t, dump.Blocks)
	require.Equal(t, dump.Stats.Budget, dump.Stats.Free)
	fresh := launch(t, config, options)
	for _, view := range []string{"/cache", "/cache?format=text"} {
		require.Equal(t, fresh.call(view, "", as("b")...).text, s.call(view, "", as("b")...).text)
	}
	require.Contains(t, s.call("/cache/live", "", as("b")...).text, `"prompt_tokens":0,`)
	require.Contains(t, s.call("/cache/live", "", as("a")...).text, `"prompt_tokens":40,`)
	require.Len(t, get[actors.Dump](s, "/cache", "", as("a")...).Blocks, 3)
	require.Len(t, get[actors.Dump](s, "/cache", "", as("r")...).Blocks, 3)

	require.Equal(t, "404 pin_not_found", s.call("/cache/unpin", `{"id": "`+pin.ID+`"}`, as("b")...).code())
	require.JSONEq(t, `{"tokens": 0}`, s.call("/cache/unpin", `{"all": true}`, as("b")...).text)
	require.Zero(t, s.cached(prompt, as("b")...))
	get[any](s, "/cache/clear", "{}", as("b")...)
	require.Zero(t, s.cached(prompt, as("b")...), "neither memory nor the folder has it")
	require.Equal(t, 39, s.cached(prompt, as("a")...))

	require.JSONEq(t, `{"tokens": 9}`, s.call("/cache/unpin", `{"all": true}`, as("r")...).text)
	get[any](s, "/cache/clear", "{}", as("r")...)
	require.NoError(t, s.model.Close())
	files, err := filepath.Glob(filepath.Join(config.CacheDir, "*"))
	require.NoError(t, err)
	require.Empty(t, files)
}

func TestOneTenantsPinsLeaveTheOthersTheirPart(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny, CacheBlocks: 12}, threeTenants)
	pin := func(key string, first int) int {
		return s.call("/cache/pin", "{"+promptOf(counting(first, 64))+"}", as(key)...).status
	}
	require.Equal(t, []int{200, 400, 200}, []int{pin("a", 10), pin("a", 11), pin("b", 12)})

	const body = `{"prompt": [5], "max_tokens": 383, "ignore_eos": true, "return_token_ids": true}`
	long := get[reply](s, "/v1/completions", body, as("r")...)
	require.Len(t, long.Choices[0].TokenIDs, 383)
	require.Equal(t, 2.0, s.metric("pins_released_total", as("r")...))
	require.Equal(t, http.StatusOK, pin("a", 11))
}

func TestALoneKeyHitsWhatWasSavedWithoutOne(t *testing.T) {
	config, tokens := llm.Config{Model: tiny, CacheDir: t.TempDir()}, counting(10, 40)
	_, model := handlerFor(t, config, server.Options{})
	for _, salt := range []string{"", "pepper"} {
		_, err := model.Generate(t.Context(), llm.Request{Tokens: tokens, MaxTokens: 1, Salt: salt})
		require.NoError(t, err)
	}
	require.NoError(t, model.Close())
	s := launch(t, config, server.Options{Keys: []server.Key{{Name: "only", Secret: "k"}}})
	require.Equal(t, 39, s.cached(promptOf(tokens), as("k")...))
	require.Equal(t, 39, s.cached(promptOf(tokens), as("k", "X-Cache-Salt", "pepper")...))
	require.Equal(t, 78.0, s.metric("folder_hit_tokens_total", as("k")...))
}

func TestReplacingKeysPromotesNobody(t *testing.T) {
	handler, model := handlerFor(t, llm.Config{Model: tiny}, threeTenants)
	s := siteOf(t, handler, model)
	get[any](s, "/cache/pin", "{"+promptOf(counting(10, 40))+"}", as("a")...)
	s.cached(promptOf(counting(100, 9)), as("b")...)

	require.Error(t, handler.SetKeys(nil))
	require.Error(t, handler.SetKeys([]server.Key{{Name: "x", Secret: "b"}, {Name: "y", Secret: "b"}}))
	require.NoError(t, handler.SetKeys([]server.Key{{Name: "bob", Secret: "new"}}))
	for _, old := range []string{"a", "b", ""} {
		require.Equal(t, "401 invalid_api_key", s.call("/cache", "", as(old)...).code())
	}
	require.Len(t, get[actors.Dump](s, "/cache", "", as("new")...).Blocks, 1)
	require.Equal(t, 8, s.cached(promptOf(counting(100, 9)), as("new")...))
	requireIdle(t, model) // Alice's pin has ended.
}

func TestALoneKeyOfAnotherNameInheritsNothing(t *testing.T) {
	options := server.Options{Keys: []server.Key{{Name: "alice", Secret: "a"}}}
	handler, model := handlerFor(t, llm.Config{Model: tiny}, options)
	s := siteOf(t, handler, model)
	s.cached(promptOf(counting(100, 9)), as("a")...)
	require.NoError(t, handler.SetKeys([]server.Key{{Name: "alice", Secret: "new"}}))
	require.Equal(t, 8, s.cached(promptOf(counting(100, 9)), as("new")...))

	require.NoError(t, handler.SetKeys([]server.Key{{Name: "bob", Secret: "b"}}))
	require.Empty(t, get[actors.Dump](s, "/cache", "", as("b")...).Blocks)
	require.Zero(t, s.cached(promptOf(counting(100, 9)), as("b")...))
}

func TestATenantsMetricsAreItsOwn(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, threeTenants)
	s.cached(promptOf(counting(10, 40)), as("a")...)
	s.cached(promptOf(counting(10, 7)), as("b")...)
	require.EqualValues(t, 7, s.metric("prompt_tokens_total", as("b")...))
	require.EqualValues(t, 47, s.metric("prompt_tokens_total", as("r")...))
	require.NotContains(t, s.call("/metrics", "", as("b")...).text, "cache_blocks")
}

func TestFilesOfKeys(t *testing.T) {
	want := []server.Key{{Name: "alice", Secret: "k#1"}, {Name: "ops", Secret: "k2", Admin: true}}
	for _, file := range []string{
		"alice k#1\nops k2 admin\n",
		"\ufeff# our keys\r\n\r\n  alice\tk#1  # since May\r\nops  k2  Admin",
		"\xff\xfe" + strings.Join(strings.Split("alice k#1\r\nops k2 admin\r\n", ""), "\x00") + "\x00",
	} {
		keys, err := server.ReadKeys(strings.NewReader(file))
		require.NoError(t, err)
		require.Equal(t, want, keys)
	}
	for file, message := range map[string]string{
		"# none\n":                          "no key",
		"a k\nSECRET\n":                     "line 2: it must have a name",
		"SECRET admin":                      "line 1: it must have a name",
		"alice = SECRET":                    "line 1: it must have a name",
		strings.Repeat("é", 65) + " SECRET": "line 1: a key's name",
		"alice: SECRET":                     "line 1: a key's name",
		`alice "SECRET"`:                    "without quotes",
		"alice SECRET\u200b":                "printable ASCII",
		"alice SECRET, admin\n":             "ends in a comma",
	} {
		_, err := server.ReadKeys(strings.NewReader(file))
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), "SECRET")
	}
}
