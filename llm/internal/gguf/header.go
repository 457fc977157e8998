package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/quire/quire/llm/internal/modelfile"
)

const (
	magic = "GGUF"

	// These limits are far past any real model. They bound the memory that a
	// damaged header can claim, which the size of a large file does not.
	maxHeaderSize = 100_000_000
	maxEntries    = 1 << 16 // of metadata, and of tensors, in one file
	maxElements   = 1 << 23 // in all arrays together
	maxNameSize   = 1 << 16 // of a key or a tensor
	maxNesting    = 4
	maxDimensions = 4
	maxAlignment  = 1 << 30
)

// ReadHeader reads the header of one file of the given size. Its tensors have no File.
func ReadHeader(file io.ReaderAt, size int64) (Metadata, []Tensor, error) {
	start := make([]byte, min(size, modelfile.PlaceholderPrefixSize))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), start); err != nil {
		return nil, nil, err
	}
	if err := checkFormat(start); err != nil {
		return nil, nil, err
	}
	r := newReader(file, size)
	r.next(len(magic) + 4) // and the version
	tensorCount := r.count("tensors", minTensorEntrySize, maxEntries)
	keyCount := r.count("metadata keys", minMetadataEntrySize, maxEntries)
	if r.err != nil {
		return nil, nil, r.err
	}
	metadata, err := r.metadata(keyCount)
	if err != nil {
		return nil, nil, err
	}
	tensors, err := r.tensors(tensorCount, metadata["general.architecture"] == "gptoss")
	if err != nil {
		return nil, nil, err
	}
	alignment, err := GetOr(metadata, "general.alignment", 32)
	if err != nil {
		return nil, nil, err
	}
	if alignment <= 0 || alignment > maxAlignment || alignment&(alignment-1) != 0 {
		return nil, nil, fmt.Errorf("general.alignment is %d, not a power of two up to %d", alignment, maxAlignment)
	}
	if err := locate(tensors, r.offset, int64(alignment), size); err != nil {
		return nil, nil, err
	}
	return metadata, tensors, nil
}

// checkFormat says, by a file's first bytes, what it is if we cannot read it.
func checkFormat(start []byte) error {
	if err := modelfile.CheckNoPlaceholder(start); err != nil {
		return err
	}
	switch got := string(start[:min(len(start), len(magic))]); got {
	case magic[:len(got)]:
	case "lmgg", "fmgg", "tjgg": // "ggml", "ggmf" and "ggjt" as little-endian numbers
		return errors.New("the file is in the old GGML/GGJT format, which GGUF replaced: get the model as GGUF")
	default:
		return fmt.Errorf("not a GGUF file: it starts with %q", got)
	}
	if len(start) < len(magic)+4 {
		return errHeaderCutShort
	}
	switch version := binary.LittleEndian.Uint32(start[len(magic):]); {
	case version == 2 || version == 3: // They differ only in that 3 may be big-endian.
		return nil
	case version != 0 && bits.ReverseBytes32(version) <= 3:
		return errors.New("the file is big-endian: get the little-endian one, or convert it with gguf-convert-endian")
	default:
		return fmt.Errorf("GGUF version %d is not supported, only 2 and 3", version)
	}
}
