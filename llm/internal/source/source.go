// Package source gives a model its settings and tensors by Hugging Face's names and in its conventions,
// whatever the format of the files. Each architecture is thus written once.
//
// A Hugging Face folder (folder.go) needs no translation. A GGUF file (gguf.go) is translated back into
// the folder that it was converted from, by what ggufarchitectures.go declares for its architecture.
package source

import (
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
)

// Source is a model's open files. It reads no weights: a tensor only says where its rows lie.
// Errors name keys and tensors as the files do.
type Source interface {
	// Config returns the model's settings.
	Config() Config

	// Has reports whether there is a tensor of that name.
	Has(name string) bool
	// HasBias reports whether a layer, such as "layers.0.mlp.up_proj", has a bias, given whether the
	// settings declare one.
	HasBias(layer string, declared bool) bool
	// Tensor returns a tensor, which must have the given shape.
	Tensor(name string, shape ...int) (weights.Tensor, error)
	// Parts returns the parts of a fused tensor whose rows have the shape rowShape. Unlike the whole
	// tensor, they can be had from a file that stores them apart.
	Parts(name string, fusion weights.Fusion, rowShape ...int) ([]weights.Tensor, error)

	// Ignore lets the tensors whose stored names have one of the prefixes stay unused.
	Ignore(prefixes ...string)
	// Skip lets some tensors stay unused, if they are there.
	Skip(names ...string)
	// CheckAllUsed refuses a tensor that was neither asked for nor ignored, such as a further layer or
	// a bias. Leaving it out would give wrong answers silently.
	CheckAllUsed() error
	// Digest hashes the weights that have been read, as the files store them.
	Digest() uint64
	Close() error
}

// Config is what a model's files say besides their tensors.
type Config struct {
	Path         string           // of the folder or file
	ModelType    string           // config.json's model_type
	Architecture string           // the same, as the files spell it
	Settings     *settings.Object // by config.json's keys
	Header       map[string]any   // a GGUF file's keys, or nil
	Extras
}

// Extras are settings that config.json has no key for, and that cannot be folded into the tensors.
type Extras struct {
	// RoPEGain multiplies the gain of every RoPE. It is 1 by default.
	RoPEGain float64
	// RoPEDivisors names a tensor with a divisor for each of RoPE's frequencies, or is empty.
	RoPEDivisors string
	// ContextIsScaled says that max_position_embeddings allows for RoPE's scaling already.
	ContextIsScaled bool
	// MaxContext, if above 0, is the length beyond which the file lacks a setting that would change the answer.
	MaxContext int
	// TiledValueHeads says that a DeltaNet's value head i belongs to key head i modulo the number of key
	// heads. Undoing that would reorder the columns of a matrix that may be quantized.
	TiledValueHeads bool
}

// Open opens a GGUF file or a Hugging Face folder, and refuses a folder whose model_type is not
// among modelTypes.
func Open(path string, modelTypes []string) (Source, error) {
	path, isGGUF, err := weights.Locate(path)
	if err != nil {
		return nil, err
	}
	if isGGUF {
		return openGGUF(path)
	}
	return openFolder(path, modelTypes)
}
