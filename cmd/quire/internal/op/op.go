// Package op keeps the inputs and outputs of one PagedAttention call in
// safetensors files, under OpenVINO's names and in its layouts.
package op

import (
	"errors"
	"fmt"
	"os"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/safetensors"
)

var dtypes = []string{asm.F16: "F16", asm.BF16: "BF16", asm.F32: "F32"}

// maxFileBytes bounds an input, which is read into memory.
const maxFileBytes = 8 << 30

// Read reads a call, and refuses one that could not run. Scores are always on.
func Read(path string) (*attention.Op, error) {
	if err := checkHeader(path); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	tensors, err := safetensors.ReadFile(path)
	if err != nil {
		return nil, err
	}
	op, err := decode(tensors)
	if err == nil {
		_, err = op.Shapes()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return op, nil
}

// checkHeader refuses a wrong file, such as a model's weights, before its data is read.
func checkHeader(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // Reading it says what is wrong.
	}
	if info.Size() > maxFileBytes {
		return fmt.Errorf("it has %d bytes, past the limit of %d", info.Size(), int64(maxFileBytes))
	}
	handle, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	entries, err := safetensors.List(handle, info.Size())
	if err := errors.Join(err, handle.Close()); err != nil {
		return err
	}
	f := file{}
	for _, e := range entries {
		f[e.Name] = safetensors.Tensor{Dtype: e.Dtype, Shape: e.Shape}
	}
	return f.check()
}

// Write writes a call's outputs, and its caches as they are now.
func Write(path string, op *attention.Op, out *attention.Outputs) error {
	return safetensors.WriteFile(path, map[string]safetensors.Tensor{
		"output":      encode(out.Output),
		"scores":      encode(attention.NewTensor(asm.F32, out.Scores, len(out.Scores))),
		"diversity":   encode(attention.NewTensor(asm.F32, out.Diversity, len(out.Diversity))),
		"key_cache":   encode(op.KeyCache),
		"value_cache": encode(op.ValueCache),
	})
}

func encode(t attention.Tensor) safetensors.Tensor {
	return safetensors.Tensor{Dtype: dtypes[t.Type], Shape: t.Shape, Data: t.Data}
}
