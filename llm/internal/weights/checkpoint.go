// Package weights reads a model's tensors from safetensors or GGUF files, and
// holds them in memory in the layout that the kernels multiply fastest.
//
// Files are not trusted: Open checks every size in a header against the file
// before it allocates anything. Nor are they mapped: tensors are read in
// pieces, so that a model is resident once, in its final layout.
package weights

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/quire/quire/llm/internal/quant"
)

// A Checkpoint is the set of named tensors in a model's open files.
// It is safe for concurrent use.
type Checkpoint struct {
	path     string
	files    []io.Closer
	tensors  map[string]storedTensor
	metadata map[string]any
	digest   atomic.Uint64
}

// Open reads the header of a GGUF file. Given a folder, it reads those of its
// model.safetensors, or else of the shards that its model.safetensors.index.json names.
func Open(path string) (*Checkpoint, error) {
	c := &Checkpoint{path: path, tensors: map[string]storedTensor{}}
	add := c.addGGUF
	if isFolder(path) {
		add = c.addFolder
	}
	if err := add(); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// Close releases the files. Reading a tensor afterwards is an error.
func (c *Checkpoint) Close() error {
	var errs []error
	for _, file := range c.files {
		if err := file.Close(); !errors.Is(err, os.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Names returns the names of all tensors, sorted.
func (c *Checkpoint) Names() []string { return slices.Sorted(maps.Keys(c.tensors)) }

// Has reports whether there is a tensor of that name, whatever its type.
func (c *Checkpoint) Has(name string) bool {
	_, ok := c.tensors[name]
	return ok
}

// Tensor returns the named tensor, which must have a type that is implemented
// and, if a shape is given, that shape.
func (c *Checkpoint) Tensor(name string, shape ...int) (Tensor, error) {
	stored, ok := c.tensors[name]
	if !ok {
		return Tensor{}, fmt.Errorf("%s: tensor %q is missing", c.path, name)
	}
	t := Tensor{Name: name, Shape: slices.Clone(stored.shape), stored: stored, digest: &c.digest}
	t.Type, ok = floatTypes[stored.dtype]
	switch {
	case c.metadata != nil:
		if err := t.adaptGGUF(shape); err != nil {
			return Tensor{}, err
		}
	case stored.derived != nil:
		t.format, _ = quant.Lookup(stored.dtype)
	case !ok:
		return Tensor{}, fmt.Errorf("%s: tensor %q has dtype %s; only F32, F16 and BF16 are supported",
			stored.file.Name(), name, stored.dtype)
	}
	if len(shape) > 0 && !slices.Equal(t.Shape, shape) {
		return Tensor{}, fmt.Errorf("%s: tensor %q has shape %v, but the model needs %v",
			stored.file.Name(), name, stored.shape, shape)
	}
	return t, nil
}

// A TypeCount is the number of tensors of one type, and their total size.
type TypeCount struct {
	Type    string
	Tensors int
	Bytes   int64
}

// Types counts the tensors of every type, implemented or not, the most bytes first.
func (c *Checkpoint) Types() []TypeCount {
	byType := map[string]TypeCount{}
	for _, t := range c.tensors {
		sum := byType[t.dtype]
		byType[t.dtype] = TypeCount{t.dtype, sum.Tensors + 1, sum.Bytes + t.size}
	}
	return slices.SortedFunc(maps.Values(byType), func(a, b TypeCount) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Type, b.Type))
	})
}
