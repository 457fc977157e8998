package model

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/quire/quire/asm"
)

// contents is all that was loaded, in the order of loading, which the settings decide.
type contents struct {
	config   []byte
	matrices []*asm.Matrix
	vectors  [][]float32
}

// Digest hashes the settings and every weight as it is in memory, so it tells
// fine-tunes of one shape apart, and does not depend on the path. It guards
// against mix-ups, not forgery. Each call reads all the weights, and must not
// overlap Close. A closed model has no digest: it returns "".
func (m *Model) Digest() string {
	if m.network == nil {
		return ""
	}
	hash := xxhash.New() // Writing to it never fails.
	_, _ = hash.Write(m.contents.config)
	for _, matrix := range m.contents.matrices {
		_, _ = fmt.Fprintln(hash, matrix.Type, matrix.Coding, matrix.In, matrix.Out)
		_, _ = hash.Write(matrix.Data)
	}
	for _, vector := range m.contents.vectors {
		_ = binary.Write(hash, binary.LittleEndian, vector)
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}
