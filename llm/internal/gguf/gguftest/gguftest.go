// Package gguftest reads GGUF files for tests. It is apart from package fixture,
// which the reader's own tests import.
package gguftest

import (
	"errors"

	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf"
)

// Read reads a whole file, for a test to change and write again.
func Read(path string) (*fixture.GGUF, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	g := &fixture.GGUF{Metadata: file.Metadata}
	for _, t := range file.Tensors {
		data := make([]byte, t.Size)
		_, readErr := t.File.ReadAt(data, t.Offset)
		err = errors.Join(err, readErr)
		tensor := fixture.GGUFTensor{Name: t.Name, Type: uint32(t.Type), Shape: t.Shape, Data: data}
		g.Tensors = append(g.Tensors, tensor)
	}
	return g, errors.Join(err, file.Close())
}
