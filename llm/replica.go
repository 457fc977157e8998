package llm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/messages"
)

// Replica is a model as one of several, on several machines, that take each other's requests and blocks.
// Package cluster is built on it.
type Replica struct {
	// Family is the same for replicas that read prompts and answers alike. One can take a request that
	// another has prepared, and resume its answers.
	Family string
	// Kind is the same within a family where the bits are. Those replicas give the same answers, and
	// can import each other's blocks.
	Kind string

	model *Model
}

const (
	// fingerprintTokens fit any cache, and are enough to use attention.
	fingerprintTokens = 4
	calibrationTokens = 64
)

// Replica takes a few tokens through the model, to learn its arithmetic and its speed.
func (m *Model) Replica(ctx context.Context) (*Replica, error) {
	r := &Replica{Family: m.family(), model: m}
	err := m.engine.between(ctx, func() error {
		logits, err := m.engine.probe(min(fingerprintTokens, m.weights.Context))
		if err != nil {
			return err
		}
		r.Kind = m.kind(r.Family, logits)
		return m.engine.calibrate(min(calibrationTokens, m.longest.tokens, m.config.MaxBatchTokens))
	})
	if err != nil {
		return nil, fmt.Errorf("the model cannot compute a token: %w", err)
	}
	return r, nil
}

func (m *Model) family() string {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, m.Task(), m.weights.Vocabulary, m.weights.Dimensions, m.weights.Pipeline.Pooling, m.shift)
	if m.tokenizer != nil {
		_, _ = fmt.Fprintln(hash, m.tokenizer.Digest())
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// kind digests all that an answer depends on. The logits of a probe stand for what no setting names, such as
// the compiler's choice of instructions.
func (m *Model) kind(family string, logits []float32) string {
	c, hash := m.config, sha256.New()
	_, _ = fmt.Fprintln(hash, family, m.identity(), c.Kernels, c.KVType, c.BlockSize, c.KeepWindows,
		c.Eviction.String(), c.SparsePrefill, m.generation.endTokens, m.generation.suppressed)
	_ = binary.Write(hash, binary.LittleEndian, logits) // A hash takes everything.
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// Speed returns the tokens a second of recent prefills.
func (r *Replica) Speed() float64 { return r.model.engine.speed.tokensPerSecond() }

// Watch is actors.Runtime.WatchPrefixes.
func (r *Replica) Watch(ctx context.Context, watch func(messages.PrefixEvent)) error {
	return r.model.runtime.WatchPrefixes(ctx, watch)
}

// Digests is actors.Runtime.PrefixDigests for a prepared request.
func (r *Replica) Digests(request Request) ([][32]byte, error) {
	scope := r.model.scopeOf(&request, request.Tokens)
	return r.model.runtime.PrefixDigests(scope.prompt(request.Tokens))
}

// Valuable is actors.Runtime.ValuablePrefixes.
func (r *Replica) Valuable(ctx context.Context, count int, bytes int64) ([]messages.Prompt, error) {
	return r.model.runtime.ValuablePrefixes(ctx, count, bytes)
}

// Export writes what the Source of another replica has been asked for. If memory has fewer of the prompt's
// tokens than are wanted, it reads the cache folder first.
func (r *Replica) Export(ctx context.Context, w io.Writer, prompt messages.Prompt, have, wanted int) error {
	m := r.model
	prompt.MemoryOnly = true
	inMemory, err := m.runtime.Explain(ctx, prompt)
	if err == nil && inMemory.Tokens < wanted && m.config.CacheDir != "" {
		err = r.Import(ctx, nil, prompt)
	}
	if err != nil {
		return err
	}
	return m.runtime.Export(ctx, w, prompt, have, m.engine.identity)
}

// Import brings a prompt into the prefix cache from the cache folder, and then from a source unless that is nil.
// It gives way to requests that are short of memory. A source that fails is a miss, and is logged.
func (r *Replica) Import(ctx context.Context, source messages.Source, prompt messages.Prompt) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := r.model
	if len(prompt.Tokens) == 0 {
		return nil
	}
	j := &job{
		ctx: ctx, runtime: m.runtime, prompt: prompt.Tokens, scope: scope{salt: prompt.Salt},
		owner: scheduler.Owner{Tenant: prompt.Salt}, hasFolder: m.config.CacheDir != "", source: source,
		onlyFetches: &prompt, outbox: outbox{ready: make(chan struct{}, 1)},
	}
	j.branches = []*branch{j.newBranch()}
	return m.engine.await(j)
}
