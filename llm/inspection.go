package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/messages"
)

// Inspection is what a model's headers say, and what its cache would take.
type Inspection struct {
	Path         string       `json:"path"`   // or the name on the hub, if the weights are not downloaded
	Format       string       `json:"format"` // "gguf" or "safetensors"
	Architecture string       `json:"architecture"`
	Types        []TensorType `json:"tensor_types"`
	// Header has a GGUF file's keys for its architecture, with the values as text.
	Header map[string]string `json:"header,omitempty"`
	// Refusal is why Open would fail, if it would. Some of what follows is then zero.
	Refusal string `json:"refusal,omitempty"`
	// Warnings name the file's recommendations for sampling that Open would not follow.
	Warnings []string `json:"warnings,omitempty"`

	Task       Task              `json:"task,omitempty"`
	Pooling    []string          `json:"pooling,omitempty"`    // as sentence-transformers names its modes
	Dimensions int               `json:"dimensions,omitempty"` // of an embedding model's vectors
	Normalized bool              `json:"normalized,omitempty"`
	Prompts    map[string]string `json:"prompts,omitempty"` // by name

	Layers       []LayerKind `json:"layers,omitempty"`
	Vocabulary   int         `json:"vocabulary,omitempty"`
	Context      int         `json:"context,omitempty"`       // the model's own
	WeightBytes  int64       `json:"weight_bytes,omitempty"`  // in memory
	ScratchBytes int64       `json:"scratch_bytes,omitempty"` // of an encoder, at its longest step
	Draft        *DraftCost  `json:"draft_model,omitempty"`
	Cache        *CacheCost  `json:"cache,omitempty"` // with the layers of any draft model
}

// DraftCost is what a draft model adds to the model's own weights and layers.
type DraftCost struct {
	WeightBytes int64       `json:"weight_bytes"` // in memory
	Layers      []LayerKind `json:"layers"`
}

// TensorType counts the tensors of one type.
type TensorType struct {
	Type    string `json:"type"`
	Tensors int    `json:"tensors"`
	Bytes   int64  `json:"bytes"`
}

// LayerKind is a group of layers whose caches have the same kind and shape.
type LayerKind struct {
	Kind   string `json:"kind"`  // "full", "window", "latent", "shared" or "state"
	Shape  string `json:"shape"` // in words
	Layers []int  `json:"layers"`
}

// CacheCost is what sequences take of the cache, and how many fit.
type CacheCost struct {
	KVType    string `json:"kv_type"`
	BlockSize int    `json:"block_size"`
	// A sequence takes TokenBytes for each token, in whole blocks, and up to
	// FixedBytes for its windows and recurrent state.
	TokenBytes int64 `json:"token_bytes"`
	FixedBytes int64 `json:"fixed_bytes"`
	// SequenceBytes is what a sequence of SequenceTokens takes, within any eviction budget.
	// SequenceTokens is MaxContext or the model's context.
	SequenceTokens int   `json:"sequence_tokens"`
	SequenceBytes  int64 `json:"sequence_bytes"`

	Budget    int64 `json:"budget_bytes"`
	Sequences int64 `json:"sequences"` // of that length that fit in the budget, sharing nothing
	Longest   int   `json:"longest"`   // what Model.ContextLength would return
}

// errInspected ends a download once the headers have been read.
var errInspected = errors.New("the model has been inspected")

// Inspect describes the model that Open would, without loading its matrices. Of a model on
// the hub it downloads only the small files and the weights' headers. If the headers can
// be read there is no error, even for a model that cannot run: see Inspection.Refusal.
func Inspect(ctx context.Context, config Config) (*Inspection, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	var previewed *Inspection
	path, err := locate(ctx, config, func(preview string) error {
		in, err := inspect(ctx, preview, config)
		if err != nil {
			return err
		}
		in.Path = config.name()
		in.Refusal = previewNamer(preview, in.Path).Replace(in.Refusal)
		previewed = in
		return errInspected
	})
	switch {
	case errors.Is(err, errInspected):
		return previewed, nil
	case err != nil:
		return nil, err
	default:
		return inspect(ctx, path, config)
	}
}

func inspect(ctx context.Context, path string, config Config) (*Inspection, error) {
	in := &Inspection{Path: path}
	if err := in.readHeaders(); err != nil {
		return nil, err
	}
	if err := in.tryOut(ctx, config); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		in.Refusal = err.Error()
	}
	return in, nil
}

func (in *Inspection) readHeaders() error {
	checkpoint, err := weights.Open(in.Path)
	if err != nil {
		return err
	}
	for _, count := range checkpoint.Types() {
		in.Types = append(in.Types, TensorType(count))
	}
	in.Format = "safetensors"
	if metadata := checkpoint.Metadata(); metadata != nil {
		in.Format, in.Header = "gguf", map[string]string{}
		in.Architecture, _ = metadata["general.architecture"].(string)
		for key, value := range metadata {
			if strings.HasPrefix(key, in.Architecture+".") {
				in.Header[key] = headerText(value)
			}
		}
	} else if config, err := settings.Read(filepath.Join(in.Path, "config.json")); err == nil {
		in.Architecture = settings.Get(config, "model_type", "") // tryOut reports any fault in the file.
	}
	return checkpoint.Close()
}

func headerText(value any) string {
	if wide, ok := value.(float64); ok && float64(float32(wide)) == wide {
		value = float32(wide) // as it is stored
	}
	return fmt.Sprint(value)
}

// tryOut makes the checks that Open makes, with the same code, so that the two cannot disagree.
func (in *Inspection) tryOut(ctx context.Context, config Config) error {
	info, err := config.loading().Describe(in.Path)
	if err != nil {
		return err
	}
	in.Task, in.Pooling, in.Prompts = info.Task, info.Pipeline.Pooling, info.Pipeline.Prompts
	if info.Task == Embedding {
		in.Dimensions, in.Normalized = info.Dimensions, info.Normalized
	}
	in.Layers = layerKinds(info.Layers)
	if info.Encoder {
		in.Layers[0].Shape += ", which all layers of the encoder use in turn"
	}
	in.Vocabulary, in.Context, in.WeightBytes = info.Vocabulary, info.Context, info.WeightBytes

	draft, err := findDraftModel(ctx, config)
	if err != nil {
		return err
	}
	if draft != nil {
		in.Draft = &DraftCost{WeightBytes: draft.weights.WeightBytes, Layers: layerKinds(draft.weights.Layers)}
	}
	m, err := rehearse(in.Path, info, draft, config)
	if err != nil {
		return err
	}
	if config.Pooling != "" {
		in.Pooling = []string{config.Pooling}
	}
	in.Cache = m.cacheCost(config)
	in.ScratchBytes = m.scratchBytes(config)
	in.Warnings = m.generation.warnings
	return m.runtime.Close()
}

func (m *Model) cacheCost(config Config) *CacheCost {
	const beyondAnyWindow = 1 << 28 // and whole blocks of any size
	cache := m.runtime.Config()
	far := m.runtime.Bytes(beyondAnyWindow)
	growth := m.runtime.Bytes(beyondAnyWindow+cache.BlockSize) - far
	c := &CacheCost{
		KVType: cache.Type.String(), BlockSize: cache.BlockSize,
		TokenBytes: growth / int64(cache.BlockSize), FixedBytes: far - growth*int64(beyondAnyWindow/cache.BlockSize),
		SequenceTokens: cmp.Or(config.MaxContext, m.weights.Context), Budget: cache.Memory, Longest: m.context.tokens,
	}
	c.SequenceBytes = m.runtime.Bytes(c.SequenceTokens)
	if config.Eviction.Budgeted() {
		c.SequenceBytes = m.runtime.LeastBytes(c.SequenceTokens)
	}
	c.Sequences = c.Budget / c.SequenceBytes
	return c
}

func layerKinds(layers []messages.Layer) (kinds []LayerKind) {
	for i, layer := range layers {
		kind, shape := describeLayer(layer)
		at := slices.IndexFunc(kinds, func(k LayerKind) bool { return k.Kind == kind && k.Shape == shape })
		if at < 0 {
			at, kinds = len(kinds), append(kinds, LayerKind{Kind: kind, Shape: shape})
		}
		kinds[at].Layers = append(kinds[at].Layers, i)
	}
	return kinds
}

func describeLayer(layer messages.Layer) (kind, shape string) {
	if layer.State != nil {
		var tensors []string
		for _, t := range layer.State {
			tensors = append(tensors, fmt.Sprint(t.Name, " ", t.Shape))
		}
		return "state", strings.Join(tensors, ", ")
	}
	shape = fmt.Sprintf("%d query and %d KV heads of size %d", layer.Heads, layer.KVHeads, layer.KeyDim)
	switch {
	case layer.SharesKV != nil:
		return "shared", fmt.Sprintf("the cache of layer %d, %s", *layer.SharesKV, shape)
	case layer.Latent:
		return "latent", fmt.Sprintf("%s, with the first %d as values", shape, cmp.Or(layer.ValueDim, layer.KeyDim))
	case layer.Window > 0:
		return "window", fmt.Sprintf("%d tokens, %s", layer.Window, shape)
	}
	return "full", shape
}
