// Package gguf reads the headers of GGUF files, the format of llama.cpp: the
// metadata, and where each tensor lies. It trusts no number in them.
package gguf

import (
	"errors"
	"fmt"

	"github.com/quire/quire/llm/internal/modelfile"
)

// File is a model in one GGUF file, or split over several.
type File struct {
	Path     string   // of the first part
	Bytes    int64    // of all parts
	Tensors  []Tensor // of all parts, in the order of their headers
	Metadata Metadata // of the first part

	parts []*modelfile.File
}

// Tensor says where a tensor's bytes are. They lie inside the file, and belong to no other tensor.
type Tensor struct {
	Name   string
	Type   Type
	Shape  []int // outermost first, which is the reverse of ggml's order
	File   *modelfile.File
	Offset int64 // from the start of File
	Size   int64
}

// Open reads the header of a file, or those of all parts of a split model,
// given any one. The error is an [io/fs.ErrNotExist] only if path itself is missing.
func Open(path string) (*File, error) {
	given, err := openPart(path)
	if err != nil {
		return nil, err
	}
	split, err := readSplitInfo(given.Metadata)
	if err == nil && split.count == 1 {
		return given, nil
	}
	if err := errors.Join(err, given.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return openSplit(path, split)
}

// Close closes the files that the tensors lie in.
func (f *File) Close() (err error) {
	for _, part := range f.parts {
		err = errors.Join(err, part.Close())
	}
	f.parts = nil
	return err
}

func openPart(path string) (*File, error) {
	file, err := modelfile.Open(path)
	if err != nil {
		return nil, err
	}
	metadata, tensors, err := ReadHeader(file, file.Size)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	for i := range tensors {
		tensors[i].File = file
	}
	parts := []*modelfile.File{file}
	return &File{Path: path, Bytes: file.Size, Tensors: tensors, Metadata: metadata, parts: parts}, nil
}
