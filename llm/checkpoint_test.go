package llm_test

import (
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/llm"
)

// scenario sends one request after another to a pool that is full of older prompts.
type scenario struct {
	*testing.T
	config      llm.Config
	model, cold *llm.Model
	others      int // prompts passed so far
}

// The pool is twice what the four chats need at their longest.
const (
	chats, chatTurns = 4, 4
	chatTokens       = 800 + chatTurns*20
)

func newScenario(t *testing.T, dir, cacheDir string) *scenario {
	s := &scenario{T: t, cold: openCold(t, dir)}
	runtime := s.cold.Runtime()
	spare := (2*runtime.Bytes(1) - runtime.Bytes(runtime.Config().BlockSize+1)) / 2 // of state
	budget := 2 * chats * (runtime.Bytes(chatTokens) - spare)
	s.config = llm.Config{Model: dir, CheckpointInterval: 64, CacheDir: cacheDir, CacheMemory: budget}
	s.start()
	return s
}

func (s *scenario) start() {
	s.model = open(s.T, s.config)
	s.pass(1)
	stats, err := s.model.Stats(s.Context())
	require.NoError(s, err)
	require.Less(s, stats.Free, stats.Budget/20, "the pool is full")
}

// pass sends other prompts, enough to fill the pool the given number of times.
func (s *scenario) pass(pools int64) {
	const length = 700
	for bytes := int64(0); bytes <= pools*s.config.CacheMemory; bytes += s.model.Runtime().Bytes(length) {
		s.others++
		generate(s.T, s.model, ask(text(100+s.others, length), 1))
	}
}

// send checks an answer against a cold run, and returns it and the tokens reused.
func (s *scenario) send(prompt []int32, tokens int) (answer []int32, reused int) {
	before := s.model.Counters().ComputedTokens
	result := generate(s.T, s.model, ask(prompt, tokens))
	requireCold(s.T, s.cold, ask(prompt, tokens), result)
	reused = result.Usage.CachedTokens
	computed := s.model.Counters().ComputedTokens - before
	require.EqualValues(s, len(prompt)-reused+tokens-1, computed, "each token is computed once")
	return ids(result), reused
}

func (s *scenario) reused(prompt ...[]int32) int {
	_, reused := s.send(slices.Concat(prompt...), 3)
	return reused
}

func TestCheckpointScenarios(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		for name, run := range map[string]func(*scenario){
			"the prompt again": func(s *scenario) {
				s.send(text(1, 500), 200)
				require.Equal(s, 499, s.reused(text(1, 500)))
			},
			"an edited end": func(s *scenario) {
				s.send(text(1, 600), 40)
				require.GreaterOrEqual(s, s.reused(text(1, 596), text(2, 80)), 576)
			},
			"a shared prefix": func(s *scenario) {
				s.reused(text(1, 1000), text(2, 300))
				require.GreaterOrEqual(s, s.reused(text(1, 1000), text(3, 300)), 960)
				for i := range 3 {
					require.Equal(s, 1000, s.reused(text(1, 1000), text(4+i, 300)))
				}
			},
			"chats that take turns": takeTurns,
			"a pin": func(s *scenario) {
				pin, err := s.model.Pin(s.Context(), llm.Request{Tokens: text(1, 512)})
				require.NoError(s, err)
				require.Equal(s, 512, pin.Tokens())
				s.pass(3)
				require.Equal(s, 512, s.reused(text(1, 512), text(2, 10)))
				pin.Unpin()
				s.pass(2)
				require.Zero(s, s.reused(text(1, 512), text(2, 10)))
			},
			"a repeated phrase": func(s *scenario) {
				phrase := slices.Repeat(text(1, 7), 10)
				for _, length := range []int{63, 63, 64, 64, 65, 65} {
					require.Less(s, s.reused(phrase[:length]), length)
				}
			},
		} {
			if !race.Enabled { // They send one request at a time. The restart has the folder's writer beside it.
				t.Run(name, func(t *testing.T) { run(newScenario(t, dir, "")) })
			}
		}
		t.Run("a restart", func(t *testing.T) {
			s := newScenario(t, dir, t.TempDir())
			s.reused(text(1, 500))
			require.NoError(t, s.model.Close())
			s.start()
			require.GreaterOrEqual(t, s.reused(text(1, 500), text(2, 8)), 499)
		})
	})
}

func takeTurns(s *scenario) {
	var history [chats][]int32
	for turn := range chatTurns + 1 {
		for i, past := range history {
			prompt := slices.Concat(past, text(10+turn, 10))
			if turn == 0 {
				prompt = text(i, 790)
			}
			answer, reused := s.send(prompt, 10)
			require.Equal(s, max(len(past)-1, 0), reused, "turn %d of chat %d", turn, i)
			history[i] = slices.Concat(prompt, answer)
		}
	}
}

func TestDistinctPromptsStayWithinTheBudget(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector keeps blocks on the heap, and shadows them")
	}
	const budget = 64 << 20
	m := open(t, llm.Config{Model: "testdata/lfm2", CacheMemory: budget, CheckpointInterval: 32, KVType: asm.F32})
	var whenFull int64
	for wave := range 25 {
		var requests []llm.Request
		for i := range 20 {
			requests = append(requests, ask(text(20*wave+i, 700), 2))
		}
		together(t, m, requests...)
		stats, err := m.Stats(t.Context())
		require.NoError(t, err)
		var used, evictions int64
		for _, group := range stats.Groups {
			used, evictions = used+int64((group.Held+group.Evictable)*group.BlockBytes), evictions+group.Evictions
		}
		require.LessOrEqual(t, used, int64(budget))
		require.EqualValues(t, budget, used+stats.Free)
		if evictions > 0 && whenFull == 0 {
			require.Less(t, wave, 20)
			whenFull = resident(t)
		}
	}
	require.NotZero(t, whenFull, "the prompts came to more than the budget")
	require.Less(t, resident(t)-whenFull, int64(budget/8), "resident memory levels off")
}

// resident returns the process's resident bytes, less garbage. Only Linux says.
func resident(t *testing.T) int64 {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		t.Skip(err)
	}
	pages, err := strconv.ParseInt(strings.Fields(string(statm))[1], 10, 64)
	require.NoError(t, err)
	return pages * int64(os.Getpagesize())
}
