// Package llm runs language models on Quire's runtime. Open a model once and
// generate from as many goroutines as you like: requests are batched
// continuously, share cached prefixes, and get the same answer as if alone.
// A model may instead embed texts or rerank them; see [Model.Embed] and [Model.Rerank].
package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
)

// Model is a running model. Its methods are safe for concurrent use.
type Model struct {
	config     Config // resolved
	weights    *model.Model
	draftModel *draftModel
	generation generation
	runtime    *actors.Runtime
	engine     *engine
	close      func() error

	tokenizer   *tokenizer.Tokenizer
	noTokenizer error        // why there is none; token ids work without
	textEncoder *textEncoder // nil if the model generates

	// What only chats or constraints need is made on first use.
	format     func() *reply.Format
	vocabulary func() *grammar.Vocabulary
	grammars   *grammarCache

	limits
	shift   *shift // nil without ContextShift
	drafter drafter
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
	draft, err := findDraftModel(ctx, config)
	if err != nil {
		return nil, err
	}
	path, err := locate(ctx, config, func(preview string) error {
		_, err := prepare(preview, draft, config)
		return err
	})
	if err != nil {
		return nil, err
	}
	m, err := prepare(path, draft, config)
	if err != nil {
		return nil, err
	}
	logger := cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	for _, warning := range m.generation.warnings {
		logger.Warn("the default sampling differs from the file's", "reason", warning)
	}
	// The draft model goes first, so that a failed download does not wait for the larger model to load.
	if err := draft.load(ctx, config, m.weights.Context); err != nil {
		return nil, err
	}
	m.weights, err = config.loading().Load(ctx, path)
	if err != nil {
		return nil, errors.Join(err, draft.close())
	}
	if config.Pooling != "" {
		err = m.weights.SetPooling(config.Pooling)
	}
	if err == nil {
		err = m.start(config)
	}
	if err != nil {
		return nil, errors.Join(err, m.weights.Close(), draft.close())
	}
	m.config = m.resolve(config)
	m.weights.Reserve(m.longestStep(config))
	m.format = sync.OnceValue(func() *reply.Format { return reply.Detect(m.tokenizer) })
	m.vocabulary = sync.OnceValue(m.newVocabulary)
	m.grammars = &grammarCache{}
	m.drafter = drafter{most: m.config.Speculate, hasModel: draft != nil, context: m.context.tokens}
	if m.config.Eviction.Policy == nil { // Drafts would change what is evicted.
		m.drafter.forced = min(maxForcedDrafts, m.config.MaxBatchTokens-1)
	}
	m.engine = newEngine(m, kernels)
	go m.engine.run()
	m.close = sync.OnceValue(func() error {
		m.engine.stop()
		return errors.Join(m.runtime.Close(), m.weights.Close(), draft.close())
	})
	return m, nil
}

// prepare returns a model that has passed every check, and lacks its matrices and runtime.
func prepare(path string, draft *draftModel, config Config) (*Model, error) {
	info, err := config.loading().Describe(path)
	if err != nil {
		return nil, err
	}
	m, err := rehearse(path, info, draft, config)
	if err != nil {
		return nil, err
	}
	return m, m.runtime.Close()
}

// rehearse starts a model without its matrices, so that files and settings are refused
// before the long wait for those. Close its runtime, which touches none of its budget.
func rehearse(path string, info model.Info, draft *draftModel, config Config) (*Model, error) {
	m := &Model{weights: &model.Model{Info: info}, draftModel: draft}
	err := cmp.Or(config.checkTask(info), config.checkPooling(info), weights.CheckFit(m.weightBytes()))
	if err != nil {
		return nil, err
	}
	if err := m.readCompanions(path, info.Header, config.ChatTemplate); err != nil {
		return nil, err
	}
	if err := draft.check(m, config); err != nil {
		return nil, err
	}
	config.CacheDir, config.CacheDirSize, config.Logger = "", 0, nil // It leaves no trace.
	if err := m.start(config); err != nil {
		return nil, err
	}
	otherBytes := m.scratchBytes(config) + config.Beside.reservedBytes()
	if err := checkBudgetFits(m.runtime.Config().Memory, m.weightBytes(), otherBytes); err != nil {
		return nil, errors.Join(err, m.runtime.Close())
	}
	return m, nil
}

// readCompanions reads the tokenizer and the settings for generating or for encoding texts. A folder has no header.
func (m *Model) readCompanions(path string, header map[string]any, chatTemplate string) (err error) {
	m.tokenizer, m.noTokenizer = loadTokenizer(path, header)
	if m.noTokenizer != nil && !errors.Is(m.noTokenizer, fs.ErrNotExist) {
		return m.noTokenizer
	}
	if header != nil && m.weights.Pipeline.Chat && chatTemplate == "" {
		chatTemplate, err = readRerankTemplate(path)
		if err != nil {
			return err
		}
	}
	if chatTemplate != "" {
		if m.tokenizer == nil {
			return fmt.Errorf("a chat template needs a tokenizer: %w", m.noTokenizer)
		}
		m.tokenizer, err = m.tokenizer.WithTemplate("the configuration", chatTemplate)
		if err != nil {
			return err
		}
	}
	switch {
	case m.Task() != Generation:
		m.textEncoder, err = newTextEncoder(m.weights.Info, m.tokenizer)
	case header != nil:
		m.generation, err = readGGUFGeneration(path, m.weights.Info, m.tokenizer)
	default:
		m.generation, err = readFolderGeneration(path, m.tokenizer)
	}
	return err
}

func loadTokenizer(path string, header map[string]any) (*tokenizer.Tokenizer, error) {
	if header != nil {
		return tokenizer.LoadGGUF(path)
	}
	return tokenizer.Load(path)
}

// start starts the runtime for the weights.
func (m *Model) start(config Config) (err error) {
	m.runtime, err = actors.Start(m.cache(config))
	if err != nil {
		return err
	}
	err = m.setLimits(config)
	if err == nil && config.ContextShift {
		m.shift, err = newShift(m.longest.tokens, config.KeepTokens, m.runtime.Config().BlockSize)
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
	models := m.weights.Architecture + " " + m.weights.Digest()
	if d := m.draftModel; d != nil {
		models += " with " + d.weights.Architecture + " " + d.weights.Digest()
	}
	return fmt.Sprintf("%s, arithmetic %d on %s", models, arithmetic, runtime.GOARCH)
}

// Close fails the requests that are running, saves what is left for CacheDir, and
// frees the model.
func (m *Model) Close() error { return m.close() }

// ContextLength returns the most tokens that a prompt and its answer can have together, or
// that a text to embed or rerank can.
func (m *Model) ContextLength() int { return m.context.tokens }

// Vocabulary returns the number of tokens that the model knows.
func (m *Model) Vocabulary() int { return m.weights.Vocabulary }

// Tokenizer returns the model's tokenizer, or nil if its files have none.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.tokenizer }

// Sampling returns what the model's files recommend, which requests use by
// default, and whether they recommend anything. If not, that is greedy.
func (m *Model) Sampling() (_ Sampling, recommended bool) {
	return m.generation.sampling, m.generation.recommended
}
