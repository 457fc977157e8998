// Package model runs language models on the runtime, one file per architecture.
//
// An architecture is a function that reads its settings and weights, declares
// what each layer keeps, and returns a forward pass written in the methods
// of pass. It never deals with the cache's storage.
package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/source"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/messages"
)

// architectures is keyed by config.json's model_type.
var architectures = map[string]func(*loader) network{
	"bert":                loadBERT,
	"deepseek_v2":         loadDeepSeekV2,
	"deepseek_v3":         loadDeepSeekV3,
	"gemma2":              loadGemma2,
	"gemma3":              loadMultimodalGemma3,
	"gemma3_text":         loadGemma3,
	"gemma4":              loadMultimodalGemma4,
	"gemma4_text":         loadGemma4,
	"gemma4_unified":      loadMultimodalGemma4,
	"gemma4_unified_text": loadGemma4,
	"gpt2":                loadGPT2,
	"gpt_oss":             loadGPTOSS,
	"granitemoehybrid":    loadGranite,
	"lfm2":                loadLFM2,
	"lfm2_moe":            loadLFM2MoE,
	"llama":               loadLlama,
	"mistral":             loadMistral,
	"qwen2":               loadQwen2,
	"qwen3":               loadQwen3,
	"qwen3_5":             loadMultimodalQwen35,
	"qwen3_5_moe":         loadMultimodalQwen35,
	"qwen3_5_moe_text":    loadQwen35,
	"qwen3_5_text":        loadQwen35,
	"qwen3_moe":           loadQwen3MoE,
	"qwen3_next":          loadQwen3Next,
	"roberta":             loadRoBERTa,
	"xlm-roberta":         loadRoBERTa,
}

// network is a loaded architecture.
type network interface {
	// forward leaves the wanted rows' logits in p.logits. In a model that embeds or reranks it leaves
	// their last states: an encoder's in p.x, and a decoder's in p.normed.
	forward(p *pass)
}

// Info is what a model declares about itself.
type Info struct {
	Architecture string // as its file spells it
	Layers       []messages.Layer
	Vocabulary   int
	Context      int // the most tokens that it was made for
	WeightBytes  int64
	Header       map[string]any // a GGUF file's keys, or nil

	Task source.Task
	// The rest is of a model that embeds or reranks.
	Pipeline   source.Pipeline
	Encoder    bool  // its tokens see the whole text, which must be a span
	TokenTypes int   // that an encoder tells apart
	RowBytes   int64 // of scratch memory that an encoder takes for each token of a step
	Dimensions int   // of an output
	Normalized bool  // its vectors have length 1
}

// Model is a model's weights, and scratch memory for one step at a time.
type Model struct {
	Info
	network  network
	digest   string
	matrices *weights.Matrices
	pass     pass
	head     head // unless it generates
}

// Load reads a GGUF file or a Hugging Face folder. Close the model when done.
// Progress, which may be nil, hears of the bytes read, one call at a time.
func Load(ctx context.Context, path string, tier asm.Tier, progress func(done, total int64)) (*Model, error) {
	return Options{Kernels: tier, Progress: progress}.Load(ctx, path)
}

// Load is [Load] with options.
func (o Options) Load(ctx context.Context, path string) (*Model, error) {
	return o.build(path, func(matrices *weights.Matrices) error { return matrices.Fill(ctx, o.Progress) })
}

// Describe returns what the model would declare, without loading its matrices. It makes
// all the checks that Load does, except that the weights fit in this machine's memory.
func Describe(path string) (Info, error) { return Options{}.Describe(path) }

// Describe is [Describe] with options.
func (o Options) Describe(path string) (Info, error) {
	m, err := o.build(path, func(*weights.Matrices) error { return nil })
	if err != nil {
		return Info{}, err
	}
	return m.Info, m.Close()
}

// build runs an architecture, and calls fill only if nothing was refused.
func (o Options) build(path string, fill func(*weights.Matrices) error) (_ *Model, err error) {
	kernels, err := asm.Select(o.Kernels)
	if err != nil {
		return nil, err
	}
	roundings, err := o.roundings(kernels)
	if err != nil {
		return nil, err
	}
	files, err := source.Open(path, slices.Sorted(maps.Keys(architectures)))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, files.Close()) }()

	l := newLoader(files, kernels, roundings)
	l.info.Pipeline = source.ReadPipeline(files)
	l.info.Task, l.info.Encoder = l.info.Pipeline.Task, l.config.IsEncoder()
	load := architectures[l.config.ModelType]
	m := &Model{network: load(l), matrices: l.matrices}
	if l.info.Task != source.Generation {
		l.loadHead(&m.head)
	}
	l.Fail(files.CheckAllUsed())
	if l.Err() != nil {
		return nil, l.Err()
	}
	if roundings.layers != nil && m.matrices.Rounded() == 0 {
		return nil, fmt.Errorf("%s has no matrix for %s: they are quantized already, "+
			"or their widths are no multiple of %d", path, roundings.name, asm.GroupSize)
	}
	if err := fill(m.matrices); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.Info = l.info
	if limit := l.config.MaxContext; limit > 0 {
		m.Context = min(m.Context, limit)
	}
	m.WeightBytes = l.matrices.Bytes()
	m.digest = digestOf(l.Source(), files.Digest())
	if roundings.layers != nil {
		m.digest += " with " + roundings.name
	}
	m.pass.init(l.kernels)
	m.pass.rounded.wanted = l.quantized
	return m, nil
}

// PlaceAfter lets a model that generates share a runtime with other layers, such as those of the model that it
// drafts for. It returns the runtime's layers: the others, and then its own.
func (m *Model) PlaceAfter(others []messages.Layer) []messages.Layer {
	m.pass.offset = len(others)
	layers := slices.Clone(others)
	for _, layer := range m.Layers {
		if layer.SharesKV != nil {
			layer.SharesKV = new(len(others) + *layer.SharesKV)
		}
		layers = append(layers, layer)
	}
	return layers
}

// Close frees the weights. It must not overlap Forward.
func (m *Model) Close() error {
	m.network = nil
	return m.matrices.Close()
}

// Forward runs a step's tokens through the model, and returns the logits after
// the wanted rows, which are in rising order, as [len(want)][Vocabulary]. They
// are valid until the next call. The caller commits the step.
func (m *Model) Forward(step *actors.Step, tokens []int32, want []int) ([]float32, error) {
	if m.Task != source.Generation {
		return nil, fmt.Errorf("the model is for %s, so it has no logits", m.Task)
	}
	if err := m.run(step, tokens, want); err != nil {
		return nil, err
	}
	return m.pass.logits.data, nil
}

func (m *Model) run(step *actors.Step, tokens []int32, want []int) error {
	if m.network == nil {
		return fmt.Errorf("the model is %w", messages.ErrClosed)
	}
	if err := m.check(step.Positions(), tokens, want); err != nil {
		return err
	}
	p := &m.pass
	p.step, p.tokens, p.want, p.rows, p.err, p.work = step, tokens, want, len(tokens), nil, Work{}
	m.network.forward(p)
	p.step = nil
	return p.err
}

// Work is what matrix products cost at least.
type Work struct {
	Bytes      int64 // of weights
	Flops      int64 // multiplications and additions
	IntegerOps int64 // those of the Flops that are on 8-bit integers
}

// Work returns that of the last call of Forward.
func (m *Model) Work() Work { return m.pass.work }

func (m *Model) check(positions []int, tokens []int32, want []int) error {
	if len(tokens) != len(positions) {
		return fmt.Errorf("%d tokens for a step of %d rows", len(tokens), len(positions))
	}
	for i, token := range tokens {
		if token < 0 || int(token) >= m.Vocabulary {
			return fmt.Errorf("token %d is outside the vocabulary of %d", token, m.Vocabulary)
		}
		if positions[i] >= m.Context {
			return fmt.Errorf("position %d is past the model's context of %d", positions[i], m.Context)
		}
	}
	for i, row := range want {
		if row < 0 || row >= len(tokens) || i > 0 && row <= want[i-1] {
			return fmt.Errorf("the wanted rows must rise and lie below %d, but number %d is %d", len(tokens), i, row)
		}
	}
	return nil
}
