// Package llm runs language models on Quire's runtime. Open a model once and
// generate from as many goroutines as you like: requests are batched
// continuously, share cached prefixes, and get the same answer as if alone.
package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/hub"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

// DefaultModel is the model that an empty Config opens.
const DefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

const defaultBatchTokens = 512

// Config describes a model and its engine. Every field is optional.
type Config struct {
	// Model is a Hugging Face folder, or a name on the hub.
	Model string
	// Progress hears how downloads from the hub advance.
	Progress func(file string, done, total int64)

	// CacheMemory is the KV cache's budget in bytes. The default is half of what
	// the weights leave of the machine's or container's memory, up to 4 GiB.
	CacheMemory int64
	// MaxContext limits a request's prompt and answer together. The default is
	// the model's own context; a smaller budget shortens either.
	MaxContext int
	// MaxBatchTokens limits the tokens in one step; the default is 512.
	MaxBatchTokens int

	// These are as in actors.Config.
	KVType        asm.Type
	BlockSize     int
	Workers       int
	Kernels       asm.Tier
	NoPrefixCache bool
	Logger        *slog.Logger
}

// Model is a running model. Its methods are safe for concurrent use.
type Model struct {
	name       string
	weights    *model.Model
	generation generation
	runtime    *actors.Runtime
	engine     *engine
	close      func() error

	tokenizer   *tokenizer.Tokenizer
	noTokenizer error // why there is none; token ids work without

	context   int
	limitedBy string // what set the context
}

// Open loads a model, downloading it if need be. The context covers only that.
// Close the model when done.
func Open(ctx context.Context, config Config) (*Model, error) {
	kernels, err := config.check()
	if err != nil {
		return nil, err
	}
	m := &Model{name: cmp.Or(config.Model, DefaultModel)}
	dir, err := locate(ctx, m.name, config.Progress)
	if err != nil {
		return nil, err
	}
	if m.weights, err = model.Load(ctx, dir, config.Kernels); err != nil {
		return nil, err
	}
	if err := m.start(dir, config); err != nil {
		return nil, errors.Join(err, m.weights.Close())
	}
	m.engine = startEngine(m.weights, m.runtime, kernels, cmp.Or(config.MaxBatchTokens, defaultBatchTokens))
	m.close = sync.OnceValue(func() error {
		m.engine.stop()
		return errors.Join(m.runtime.Close(), m.weights.Close())
	})
	return m, nil
}

func (c *Config) check() (asm.Kernels, error) {
	if min(c.CacheMemory, int64(c.MaxContext), int64(c.MaxBatchTokens)) < 0 {
		return asm.Kernels{}, fmt.Errorf("the cache memory (%d), longest context (%d) and batch tokens (%d) cannot be negative",
			c.CacheMemory, c.MaxContext, c.MaxBatchTokens)
	}
	return asm.Select(c.Kernels)
}

// locate returns a model's folder. A folder wins over a hub name that reads the same.
func locate(ctx context.Context, name string, progress func(string, int64, int64)) (string, error) {
	info, err := os.Stat(name)
	switch {
	case err == nil && info.IsDir():
		return name, nil
	case err == nil:
		return "", fmt.Errorf("%s is a file, but a model is a folder with a config.json", name)
	case !errors.Is(err, fs.ErrNotExist):
		return "", err
	case !hub.IsName(name):
		return "", fmt.Errorf("there is no folder %s, and it is not a hub name such as %s", name, DefaultModel)
	}
	dir, err := hub.Fetch(ctx, name, hub.Options{Progress: progress})
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w (and there is no folder of that name)", err)
	}
	return dir, err
}

// start reads what goes with the weights and starts the runtime.
func (m *Model) start(dir string, config Config) (err error) {
	if m.tokenizer, m.noTokenizer = tokenizer.Load(dir); m.noTokenizer != nil && !errors.Is(m.noTokenizer, fs.ErrNotExist) {
		return m.noTokenizer
	}
	if m.generation, err = readGeneration(dir, m.tokenizer); err != nil {
		return err
	}
	m.context, m.limitedBy = m.weights.Context, "the model's context"
	if config.MaxContext > m.context {
		return fmt.Errorf("a context of %d tokens was asked for, but the model's is %d", config.MaxContext, m.context)
	} else if config.MaxContext > 0 {
		m.context, m.limitedBy = config.MaxContext, "the configured context"
	}

	budget := cmp.Or(config.CacheMemory, defaultBudget(m.weights.WeightBytes))
	m.runtime, err = actors.Start(actors.Config{
		Layers: m.weights.Layers, Memory: budget, BlockSize: config.BlockSize, Type: config.KVType,
		Kernels: config.Kernels, Workers: config.Workers, NoPrefixCache: config.NoPrefixCache, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	if capacity := m.runtime.Capacity(); capacity < m.context {
		m.context, m.limitedBy = capacity, "the cache's budget of "+size(budget)
	}
	return nil
}

// Close fails the requests that are running and frees the model.
func (m *Model) Close() error { return m.close() }

// Name returns the folder or hub name that the model was opened by.
func (m *Model) Name() string { return m.name }

// Context returns the most tokens that a prompt and its answer can have together.
func (m *Model) Context() int { return m.context }

// Tokenizer returns the model's tokenizer, or nil if its folder has none.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.tokenizer }

// Sampling returns what generation_config.json recommends, which requests use
// by default, and whether it recommends anything. If not, that is greedy.
func (m *Model) Sampling() (_ Sampling, recommended bool) {
	return m.generation.sampling, m.generation.recommended
}

// Stats returns a snapshot of the cache.
func (m *Model) Stats(ctx context.Context) (messages.Stats, error) { return m.runtime.Stats(ctx) }
