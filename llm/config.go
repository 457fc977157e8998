package llm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm/model"
)

// DefaultModel is the model that an empty Config opens.
const DefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

const (
	defaultBatchTokens = 512
	defaultSequences   = 64
	defaultQueue       = 256
	maxCount           = 1 << 20 // bounds each of the three, since memory is sized by them
)

// Config describes a model and its engine. Every field is optional.
type Config struct {
	// Model is a GGUF file, a Hugging Face folder, or a name on the hub.
	Model string
	// Task, if set, refuses a model that is for another, before its weights are downloaded or loaded.
	Task Task
	// Beside is an open model whose workers this one uses too, and which must be closed after it. The weights and
	// budgets of both, and of any model that that one is beside, must fit in memory together.
	Beside *Model
	// Progress hears how downloads from the hub advance.
	Progress func(file string, done, total int64)
	// LoadProgress hears how many bytes of weights have been read, one call at a time. A DraftModel
	// is counted apart, and comes first.
	LoadProgress func(done, total int64)
	// ChatTemplate is the Jinja source of a template to use instead of the model's own.
	ChatTemplate string
	// Pooling is "cls", "mean" or "lasttoken", and replaces that of an encoder that embeds. A GGUF file that names
	// none needs it.
	Pooling string
	// Quantize is "q8_0" or "q4_0", and rounds weights that are stored as floats to that type as they load.
	// BF16Products multiplies them in bf16 instead. Either changes answers. See [model.Options].
	Quantize     string
	BF16Products bool

	// CacheMemory is the cache's budget in bytes. The default is half of what
	// the weights leave of the machine's or container's memory, up to 4 GiB. Beside another
	// model it is a quarter of what all leave, up to 1 GiB. An encoder takes no more than its steps need.
	CacheMemory int64
	// CacheBlocks gives the budget in KV blocks instead, as actors.Config.Blocks does.
	CacheBlocks int
	// MaxContext limits a request's prompt and answer together. The default is
	// the model's own context; a smaller budget shortens either. Where a model embeds or reranks
	// it limits each text, and the default is the length that its files give.
	MaxContext int

	// MaxBatchTokens limits the tokens in one step; the default is 512.
	MaxBatchTokens int
	// MaxSequences limits the sequences in a step, of which each sample and beam is one. If there are
	// more, they take turns. The default is 64. Each takes two of MaxStateBlocks in a step, which may lower it.
	MaxSequences int
	// MaxQueue limits the requests that wait, to start or for their turn; the default is 256. A full
	// queue still takes those of a tenant or user that has less than an equal share of it.
	MaxQueue int
	// Speculate is the most tokens that a sequence drafts in a step, from n-grams of the context or with the
	// DraftModel, where the default is 4. It changes no answer.
	Speculate int
	// DraftModel is a small model with the same vocabulary, named as Model is, that writes the drafts. Its keys and
	// values share the cache's budget. DraftQuantize is its Quantize.
	DraftModel    string
	DraftQuantize string

	// ContextShift lets a request run past the context. When that is full, the
	// first KeepTokens stay, half of the rest is dropped, and the remainder moves
	// down. A prompt that is too long loses tokens likewise. Where the context has room,
	// the tokens that stay are rounded up to whole blocks, and those dropped are rounded down.
	ContextShift bool
	KeepTokens   int // the default is 64, or a quarter of a shorter context

	// Eviction and SparsePrefill are lossy: they change answers. With eviction the
	// cache's budget no longer limits an answer, and with its Rotate nor does the
	// model's context. XAttention takes up to 8,192 tokens of a prompt in one step,
	// or MaxBatchTokens if that is more.
	Eviction      eviction.Config
	SparsePrefill eviction.Prefill

	// These are as in actors.Config. The cache folder is tied to the weights. An encoder keeps no keys and
	// values beyond a step, so it always has an f32 cache and no prefix cache.
	MaxStateBlocks     int
	CheckpointInterval int
	CacheDir           string
	CacheDirSize       int64
	KeepWindows        bool
	KVType             asm.Type
	BlockSize          int
	Workers            int
	Kernels            asm.Tier
	NoPrefixCache      bool
	Logger             *slog.Logger
}

// Config returns the model's configuration with the defaults filled in. The
// budget is in CacheMemory, however it was given.
func (m *Model) Config() Config { return m.config }

// String returns the settings that decide capacity and speed, on one line.
func (c Config) String() string {
	text := fmt.Sprintf("context %d, cache %s of %s in blocks of %d, checkpoint interval %d",
		c.MaxContext, size(c.CacheMemory), c.KVType, c.BlockSize, c.CheckpointInterval)
	if c.Quantize != "" {
		text += ", weights quantized to " + c.Quantize
	}
	if c.BF16Products {
		text += ", bf16 products"
	}
	if c.DraftModel != "" {
		text += ", draft model " + c.DraftModel
	}
	if c.DraftQuantize != "" {
		text += " quantized to " + c.DraftQuantize
	}
	if c.MaxStateBlocks > 0 {
		text += fmt.Sprintf(", state blocks %d", c.MaxStateBlocks)
	}
	if c.Eviction.Policy != nil {
		text += ", " + c.Eviction.String()
	}
	if c.SparsePrefill.Method != "" {
		text += fmt.Sprintf(", %s prefill", c.SparsePrefill.Method)
	}
	return text + fmt.Sprintf(", batch tokens %d, sequences %d, queue %d, drafts %d, workers %d, kernels %s",
		c.MaxBatchTokens, c.MaxSequences, c.MaxQueue, c.Speculate, c.Workers, c.Kernels)
}

func (c Config) name() string { return cmp.Or(c.Model, DefaultModel) }

func (c Config) check() error {
	for name, value := range map[string]int64{
		"CacheMemory": c.CacheMemory, "CacheBlocks": int64(c.CacheBlocks), "MaxContext": int64(c.MaxContext),
		"MaxBatchTokens": int64(c.MaxBatchTokens), "MaxSequences": int64(c.MaxSequences),
		"MaxQueue": int64(c.MaxQueue), "Speculate": int64(c.Speculate), "KeepTokens": int64(c.KeepTokens),
	} {
		if value < 0 {
			return fmt.Errorf("%s is %d, but cannot be negative", name, value)
		}
	}
	if max(c.MaxBatchTokens, c.MaxSequences, c.MaxQueue) > maxCount {
		return fmt.Errorf("the limits on a step's tokens, on sequences and on the queue can be at most %d", maxCount)
	}
	if c.CacheMemory > 0 && c.CacheBlocks > 0 {
		return errors.New("the budget is CacheMemory or CacheBlocks, but both are set")
	}
	if c.DraftQuantize != "" && c.DraftModel == "" {
		return errors.New("DraftQuantize needs a DraftModel")
	}
	if err := c.loading().Check(); err != nil {
		return err
	}
	if err := c.draftLoading().Check(); err != nil {
		return fmt.Errorf("the draft model: %w", err)
	}
	return c.checkLossy()
}

// loading returns the options with which the weights are loaded.
func (c Config) loading() model.Options {
	return model.Options{
		Kernels: c.Kernels, Progress: c.LoadProgress, Quantize: c.Quantize, BF16Products: c.BF16Products,
	}
}

// cache returns the runtime's configuration.
func (m *Model) cache(c Config) actors.Config {
	cache := actors.Config{
		Layers: m.layers(), Memory: c.CacheMemory, Blocks: c.CacheBlocks, BlockSize: c.BlockSize, Type: c.KVType,
		MaxStateBlocks: c.MaxStateBlocks, CheckpointInterval: c.CheckpointInterval,
		Kernels: c.Kernels, Workers: c.Workers, NoPrefixCache: c.NoPrefixCache, Logger: c.Logger,
		KeepWindows: c.KeepWindows, CacheDir: c.CacheDir, CacheDirSize: c.CacheDirSize,
		Eviction: c.Eviction, SparsePrefill: c.SparsePrefill,
	}
	if m.weights.Encoder {
		cache.Type, cache.NoPrefixCache = asm.F32, true
	}
	if c.Beside != nil {
		cache.SharedWorkers = c.Beside.runtime.Workers()
	}
	if c.CacheMemory == 0 && c.CacheBlocks == 0 {
		cache.Memory = m.defaultBudget(c)
	}
	if c.CacheDir != "" {
		cache.Identity = m.identity()
	}
	return cache
}

// resolve fills in the defaults, those of a running model's runtime included.
func (m *Model) resolve(c Config) Config {
	cache := m.runtime.Config()
	c.Model, c.MaxContext = c.name(), m.context.tokens
	c.CacheMemory, c.CacheBlocks, c.CacheDirSize = cache.Memory, 0, cache.CacheDirSize
	c.BlockSize, c.CheckpointInterval = cache.BlockSize, cache.CheckpointInterval
	c.Workers, c.Kernels = cache.Workers, cache.Kernels
	c.Task, c.KVType, c.NoPrefixCache = m.Task(), cache.Type, cache.NoPrefixCache
	c.MaxBatchTokens = cmp.Or(c.MaxBatchTokens, defaultBatchTokens)
	c.MaxQueue = cmp.Or(c.MaxQueue, defaultQueue)
	c.MaxSequences = cmp.Or(c.MaxSequences, defaultSequences)
	if c.DraftModel != "" {
		c.Speculate = cmp.Or(c.Speculate, defaultGuesses)
	}
	c.Speculate = min(c.Speculate, c.MaxBatchTokens-1)
	if limit := stateLimit(cache); limit > 0 {
		c.MaxSequences = min(c.MaxSequences, limit)
	}
	if m.shift != nil {
		c.KeepTokens = m.shift.keep
	}
	return c
}
