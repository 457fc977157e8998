package source

import (
	"encoding/json"
	"slices"

	"github.com/quire/quire/llm/internal/modelfile"
)

// Task is what a model is for.
type Task string

// The tasks.
const (
	Generation Task = "generation"
	Embedding  Task = "embedding"
	Reranking  Task = "reranking"
)

// The ways to pool a text's rows, as sentence-transformers names them.
const (
	PoolFirst        = "cls"
	PoolMax          = "max"
	PoolMean         = "mean"
	PoolMeanSqrt     = "mean_sqrt_len_tokens"
	PoolWeightedMean = "weightedmean"
	PoolLast         = "lasttoken"
)

// Pipeline says what comes before and after the network in a model that embeds or reranks. Of a model that
// generates only Task is set.
type Pipeline struct {
	Task Task
	Input

	// Pooling lists the ways to pool, whose results stand side by side.
	Pooling []string
	// PoolsPrompt says whether the prompt's rows count.
	PoolsPrompt bool
	// Modules take an embedder's pooled vector, one after another.
	Modules []Module
	// Dimensions, if not 0, is how many of the last vector's values are kept.
	Dimensions int

	// Answers are the tokens for yes and, optionally, for no, whose logits give a decoder's score. Without
	// them a reranker has a classifier.
	Answers []int
	// Sigmoid says whether a score is the sigmoid of the logit, or the logit itself.
	Sigmoid bool
}

// Input says how a text becomes tokens.
type Input struct {
	MaxLength     int // in tokens; 0 means the network's context
	Lowercase     bool
	Prompts       map[string]string // by name
	DefaultPrompt string            // a name, or empty
	// Chat says that texts go through the chat template, which also gets Variables.
	Chat      bool
	Variables map[string]json.RawMessage
}

// Module is a Dense module of sentence-transformers, or without a Dir a Normalize module.
type Module struct {
	Dir            string // has its weights
	In, Out        int
	Bias, Residual bool
	Activation     string // a class in torch.nn, such as "Tanh"
}

// pooledDecoderTypes are the decoders that may embed or rerank. Any other generates.
var pooledDecoderTypes = []string{"qwen3"}

// PooledTypes returns the model types that may embed or rerank.
func PooledTypes() []string { return slices.Concat(modelfile.EncoderTypes, pooledDecoderTypes) }

// IsEncoder reports whether each of the model's tokens sees the whole text.
func (c Config) IsEncoder() bool { return slices.Contains(modelfile.EncoderTypes, c.ModelType) }

func (c Config) mayPool() bool { return slices.Contains(PooledTypes(), c.ModelType) }

// ReadPipeline reads a model's pipeline. A fault is recorded in its settings.
func ReadPipeline(s Source) Pipeline {
	config := s.Config()
	switch {
	case !config.mayPool():
		return Pipeline{Task: Generation}
	case config.Header != nil:
		return ggufPipeline(s)
	default:
		return folderPipeline(config)
	}
}
