// Package weights reads a model's tensors from safetensors files, and holds
// them in memory in the layout that the kernels multiply fastest.
//
// Files are not trusted: Open checks every size in a header against the file
// before it allocates anything. Nor are they mapped: tensors are read in
// pieces, so that a model is resident once, in its final layout.
package weights

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
)

// A Checkpoint is the set of named tensors in a model's open files.
// It is safe for concurrent use.
type Checkpoint struct {
	dir     string
	files   []*os.File
	tensors map[string]storedTensor
}

// Open reads the headers of dir's model.safetensors, or else of the shards
// that its model.safetensors.index.json names.
func Open(dir string) (*Checkpoint, error) {
	c := &Checkpoint{dir: dir, tensors: map[string]storedTensor{}}
	if err := c.addFolder(); err != nil {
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

// Tensor returns the named tensor, which must hold F32, F16 or BF16 values
// and, if a shape is given, have that shape.
func (c *Checkpoint) Tensor(name string, shape ...int) (Tensor, error) {
	stored, ok := c.tensors[name]
	if !ok {
		return Tensor{}, fmt.Errorf("%s: tensor %q is missing", c.dir, name)
	}
	elem, ok := supportedDtypes[stored.dtype]
	if !ok {
		return Tensor{}, fmt.Errorf("%s: tensor %q has dtype %s; only F32, F16 and BF16 are supported",
			stored.file.Name(), name, stored.dtype)
	}
	if len(shape) > 0 && !slices.Equal(stored.shape, shape) {
		return Tensor{}, fmt.Errorf("%s: tensor %q has shape %v, but the model needs %v",
			stored.file.Name(), name, stored.shape, shape)
	}
	return Tensor{Name: name, Type: elem, Shape: slices.Clone(stored.shape), stored: stored}, nil
}
