package weights

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/gguf"
	"github.com/quire/quire/llm/internal/quant"
)

// Metadata returns the keys in a GGUF file's header, or nil for a folder. Of the
// tokenizer's it has only the ids of special and suppressed tokens, since the rest are large.
func (c *Checkpoint) Metadata() map[string]any { return c.metadata }

func (c *Checkpoint) addGGUF() error {
	file, err := gguf.Open(c.path)
	if err != nil {
		return err
	}
	c.files, c.metadata = append(c.files, file), map[string]any{}
	for key, value := range file.Metadata {
		if !strings.HasPrefix(key, "tokenizer.") || strings.HasSuffix(key, "_token_id") ||
			key == "tokenizer.ggml.suppress_tokens" {
			c.metadata[key] = value
		}
	}
	for _, t := range file.Tensors {
		stored := storedTensor{
			file: t.File, name: t.Name, dtype: t.Type.String(), shape: t.Shape, offset: t.Offset, size: t.Size,
		}
		if t.Type == gguf.OllamaMXFP4 {
			stored = reorderMXFP4(stored)
		}
		c.tensors[t.Name] = stored
	}
	file.Metadata = nil // The collector may have the vocabulary while the weights load.
	return nil
}

// reorderMXFP4 reads blocks whose codes are in OpenAI's order as ggml's.
func reorderMXFP4(s storedTensor) storedTensor {
	return s.derive(s.dtype, s.shape, s.size/mxfp4Bytes, mxfp4Bytes, func(blocks []byte, first, _ int64) error {
		err := s.readAt(blocks, first*mxfp4Bytes)
		for block := range slices.Chunk(blocks, mxfp4Bytes) {
			quant.SetMXFP4(block, block[0], block[1:])
		}
		return err
	})
}

// adaptGGUF finds a quantized tensor's format, and restores the axes of length 1
// in the wanted shape, which llama.cpp's tools drop.
func (t *Tensor) adaptGGUF(wanted []int) error {
	if _, ok := floatTypes[t.stored.dtype]; !ok {
		t.format, ok = quant.Lookup(t.stored.dtype)
		if !ok {
			return fmt.Errorf("%s: tensor %q has type %s, but the types implemented are F32, F16, BF16, %s",
				t.stored.file.Name(), t.Name, t.stored.dtype, strings.Join(quant.Names(), ", "))
		}
	}
	if len(wanted) == 0 || t.format != nil && wanted[len(wanted)-1] == 1 { // Blocks lie along the last axis.
		return nil
	}
	if slices.Equal(squeezed(t.Shape), squeezed(wanted)) {
		t.Shape = slices.Clone(wanted)
	}
	return nil
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
}
