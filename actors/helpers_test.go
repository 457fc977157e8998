package actors_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	blockSize  = 4
	blockBytes = 2 * 2 * 192 // layers × KV heads × (8×4 keys + 4×16 padded values, in f16)
)

var twoLayers = []messages.Layer{{Heads: 4, KVHeads: 2, KeyDim: 8}, {Heads: 2, KeyDim: 8, Scale: 0.7}}

// rig is a runtime that is closed when its test ends.
type rig struct {
	*actors.Runtime
	t      *testing.T
	layers []messages.Layer
	typ    asm.Type
}

func start(t *testing.T, blocks int, options ...func(*actors.Config)) *rig {
	t.Helper()
	config := actors.Config{Layers: twoLayers, BlockSize: blockSize, Memory: int64(blocks) * blockBytes, Workers: 2}
	for _, option := range options {
		option(&config)
	}
	rt, err := actors.Start(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rt.Close()) })
	return &rig{Runtime: rt, t: t, layers: config.Layers, typ: config.Type}
}

func withoutPrefixCache(c *actors.Config) { c.NoPrefixCache = true }

func (r *rig) stats() messages.Stats {
	r.t.Helper()
	stats, err := r.Stats(r.t.Context())
	require.NoError(r.t, err)
	require.Equal(r.t, stats.Budget, stats.Free+stats.Evictable+stats.Held)
	return stats
}

func (r *rig) requireBlocks(held, evictable int) {
	r.t.Helper()
	stats := r.stats()
	got := [2]int{int(stats.Held / blockBytes), int(stats.Evictable / blockBytes)}
	require.Equal(r.t, [2]int{held, evictable}, got, "held and evictable blocks")
}

// tracked is a sequence and what it should hold.
type tracked struct {
	*actors.Sequence
	r     *rig
	model *naive.Sequence
}

func (r *rig) openPrompt(prompt messages.Prompt) *tracked {
	r.t.Helper()
	s, err := r.Open(r.t.Context(), prompt)
	require.NoError(r.t, err)
	r.t.Cleanup(s.Close)
	return &tracked{s, r, naive.Open(prompt, s.Reused())}
}

// run opens a prompt and computes what was not cached.
func (r *rig) run(prompt messages.Prompt) *tracked {
	r.t.Helper()
	s := r.openPrompt(prompt)
	s.add(prompt.Tokens[s.Reused():]...)
	return s
}

func (r *rig) fill(tokens ...int32) *tracked {
	r.t.Helper()
	return r.run(messages.Prompt{Tokens: tokens})
}

// reuse returns how much of a prompt is cached, having checked that content.
func (r *rig) reuse(tokens ...int32) int {
	r.t.Helper()
	s := r.openPrompt(messages.Prompt{Tokens: tokens})
	defer s.Close()
	s.check()
	return s.Reused()
}

// input is a sequence and its tokens in a step.
type input struct {
	*tracked
	tokens []int32
}

func (s *tracked) with(tokens ...int32) input { return input{s, tokens} }

func (r *rig) tryBegin(inputs ...input) (*actors.Step, error) {
	var batch []actors.Input
	for _, in := range inputs {
		batch = append(batch, actors.Input{Sequence: in.Sequence, Tokens: in.tokens})
	}
	return r.Begin(r.t.Context(), batch)
}

func (r *rig) begin(inputs ...input) *actors.Step {
	r.t.Helper()
	step, err := r.tryBegin(inputs...)
	require.NoError(r.t, err)
	r.t.Cleanup(step.Abort)
	return step
}

// attend runs every layer, checks it against the naive model, and returns each input's outputs.
func (r *rig) attend(step naive.Attender, inputs ...input) [][]float32 {
	r.t.Helper()
	var batch []naive.Growth
	rows := 0
	for _, in := range inputs {
		batch = append(batch, naive.Growth{Sequence: in.model.With(in.tokens), New: len(in.tokens)})
		rows += len(in.tokens)
	}
	byRow := make([][]float32, rows)
	for layer := range r.layers {
		output, err := naive.Attend(step, r.layers, r.typ, layer, batch...)
		require.NoError(r.t, err)
		for row := range byRow {
			byRow[row] = append(byRow[row], output[row*len(output)/rows:][:len(output)/rows]...)
		}
	}
	outputs := make([][]float32, len(inputs))
	for i, in := range inputs {
		outputs[i] = slices.Concat(byRow[:len(in.tokens)]...)
		byRow = byRow[len(in.tokens):]
	}
	return outputs
}

func (r *rig) step(inputs ...input) [][]float32 {
	r.t.Helper()
	step := r.begin(inputs...)
	outputs := r.attend(step, inputs...)
	require.NoError(r.t, step.Commit())
	for _, in := range inputs {
		in.model = in.model.With(in.tokens)
	}
	return outputs
}

func (s *tracked) add(tokens ...int32) []float32 {
	s.r.t.Helper()
	return s.r.step(s.with(tokens...))[0]
}

// check attends over all that the sequence holds, in a step that it aborts.
func (s *tracked) check() {
	s.r.t.Helper()
	length, err := s.Len(s.r.t.Context())
	require.NoError(s.r.t, err)
	require.Equal(s.r.t, s.model.Len(), length)
	step := s.r.begin(s.with(-1))
	defer step.Abort()
	s.r.attend(step, s.with(-1))
}

func (s *tracked) fork() *tracked {
	s.r.t.Helper()
	twin, err := s.Fork(s.r.t.Context())
	require.NoError(s.r.t, err)
	s.r.t.Cleanup(twin.Close)
	return &tracked{twin, s.r, s.model}
}

func (s *tracked) truncate(length int) {
	s.r.t.Helper()
	require.NoError(s.r.t, errorOf(s.Truncate(s.r.t.Context(), length)))
	s.model = s.model.First(length)
}

func errorOf[T any](_ T, err error) error { return err }

// count returns n tokens from first on.
func count(first, n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = int32(first + i)
	}
	return tokens
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		require.False(t, time.Now().After(deadline), "still waiting until %s", what)
	}
}

// actorsNamed lists a system's actors whose own name begins with a prefix.
func actorsNamed(system *actor.ActorSystem, prefix string) (pids []*actor.PID) {
	for _, bucket := range system.ProcessRegistry.LocalPIDs.LocalPIDs {
		bucket.IterCb(func(id string, _ any) {
			if strings.HasPrefix(id[strings.LastIndex(id, "/")+1:], prefix) {
				pids = append(pids, system.NewLocalPID(id))
			}
		})
	}
	return pids
}
