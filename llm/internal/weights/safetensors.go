package weights

import (
	"errors"
	"fmt"
	"io"

	"github.com/quire/quire/internal/safetensors"
	"github.com/quire/quire/llm/internal/modelfile"
)

// readSafetensors lists the tensors of a file of the given size, and knows the
// signs of a failed download.
func readSafetensors(file io.ReaderAt, size int64) ([]storedTensor, error) {
	start := make([]byte, min(size, modelfile.PlaceholderPrefixSize))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), start); err != nil {
		return nil, err
	}
	if err := modelfile.CheckNoPlaceholder(start); err != nil {
		return nil, err
	}
	entries, err := safetensors.List(file, size)
	if errors.Is(err, safetensors.ErrCutShort) {
		return nil, fmt.Errorf("%w; download it again", err)
	} else if err != nil {
		return nil, err
	}
	tensors := make([]storedTensor, len(entries))
	for i, e := range entries {
		tensors[i] = storedTensor{name: e.Name, dtype: e.Dtype, shape: e.Shape, offset: e.Offset, size: e.Size}
	}
	return tensors, nil
}
