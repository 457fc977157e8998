// Package op keeps the inputs and outputs of one PagedAttention call in
// safetensors files, under OpenVINO's names and in its layouts.
package op

import (
	"fmt"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/safetensors"
)

var dtypes = []string{asm.F16: "F16", asm.BF16: "BF16", asm.F32: "F32"}

// Read reads a call, and refuses one that could not run. Scores are always on.
func Read(path string) (*attention.Op, error) {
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
