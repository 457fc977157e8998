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
	"os"
	"runtime"
	"sync"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/hub"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
)

// Model is a running model. Its methods are safe for concurrent use.
type Model struct {
	name       string
	config     Config // resolved
	weights    *model.Model
	generation generation
	runtime    *actors.Runtime
	engine     *engine
	close      func() error

	tokenizer   *tokenizer.Tokenizer
	noTokenizer error // why there is none; token ids work without

	limits
	shift *shift // nil without ContextShift
}

// Open loads a model, downloading it if need be. The context covers only that.
// Close the model when done.
func Open(ctx context.Context, config Config) (*Model, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	kernels, err := asm.Select(config.Kernels)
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
	m.config = m.resolve(config)
	m.engine = newEngine(m.weights.Forward, m.runtime, kernels, m.config)
	go m.engine.run()
	m.close = sync.OnceValue(func() error {
		m.engine.stop()
		return errors.Join(m.runtime.Close(), m.weights.Close())
	})
	return m, nil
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
	if config.ChatTemplate != "" {
		if m.tokenizer == nil {
			return fmt.Errorf("a chat template needs a tokenizer: %w", m.noTokenizer)
		} else if m.tokenizer, err = m.tokenizer.WithTemplate("the configuration", config.ChatTemplate); err != nil {
			return err
		}
	}
	if m.generation, err = readGeneration(dir, m.tokenizer); err != nil {
		return err
	}
	if m.runtime, err = actors.Start(m.cache(config)); err != nil {
		return err
	}
	if err = m.setLimits(config); err == nil && config.ContextShift {
		m.shift, err = newShift(m.longest.tokens, config.KeepTokens)
	}
	if err != nil {
		return errors.Join(err, m.runtime.Close())
	}
	return nil
}

// arithmetic counts the changes to kernels and models that have altered the bits
// of keys and values. Raise it with each, so that older saved cache is passed over.
const arithmetic = 1

// identity names all that keys and values depend on, beyond what the runtime knows itself.
func (m *Model) identity() string {
	return fmt.Sprintf("%s %s, arithmetic %d on %s", m.weights.Architecture, m.weights.Digest(), arithmetic, runtime.GOARCH)
}

// Close fails the requests that are running, saves what is left for CacheDir, and
// frees the model.
func (m *Model) Close() error { return m.close() }

// Name returns the folder or hub name that the model was opened by.
func (m *Model) Name() string { return m.name }

// Context returns the most tokens that a prompt and its answer can have together.
func (m *Model) Context() int { return m.context.tokens }

// Vocabulary returns the number of tokens that the model knows.
func (m *Model) Vocabulary() int { return m.weights.Vocabulary }

// Tokenizer returns the model's tokenizer, or nil if its folder has none.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.tokenizer }

// Sampling returns what generation_config.json recommends, which requests use
// by default, and whether it recommends anything. If not, that is greedy.
func (m *Model) Sampling() (_ Sampling, recommended bool) {
	return m.generation.sampling, m.generation.recommended
}
