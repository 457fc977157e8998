package weights

import (
	"fmt"
	"slices"
)

// These edits translate one converter's tensors into another's. They change only the checkpoint's list,
// and must come before anything else uses it.

// Remove forgets a tensor.
func (c *Checkpoint) Remove(name string) { delete(c.tensors, name) }

// Rename renames a tensor, unless the new name is taken.
func (c *Checkpoint) Rename(name, newName string) {
	if stored, ok := c.tensors[name]; ok && !c.Has(newName) {
		c.tensors[newName] = stored
		c.Remove(name)
	}
}

// Unzip replaces a stack by two, which have the even and the odd elements of its second axis.
func (c *Checkpoint) Unzip(name, evenName, oddName string) error {
	whole, err := c.Tensor(name)
	if err != nil {
		return err
	}
	if c.Has(evenName) || c.Has(oddName) {
		return fmt.Errorf("%s: tensor %q is there both whole and in parts", c.path, name)
	}
	stored := whole.stored
	if len(stored.shape) < 2 || stored.size == 0 || stored.shape[1]%2 != 0 ||
		len(stored.shape) == 2 && whole.format != nil {
		return fmt.Errorf("%s: tensor %q of shape %v has no rows in pairs", c.path, name, stored.shape)
	}
	shape := slices.Clone(stored.shape)
	shape[1] /= 2
	pairs := int64(shape[0]) * int64(shape[1])
	size := stored.size / pairs / 2 // of an element
	for parity, half := range []string{evenName, oddName} {
		c.tensors[half] = stored.derive(stored.dtype, shape, pairs, size, func(dst []byte, first, count int64) error {
			both := make([]byte, 2*len(dst))
			err := stored.readAt(both, 2*first*size)
			for i := range count {
				copy(dst[i*size:][:size], both[(2*i+int64(parity))*size:])
			}
			return err
		})
	}
	c.Remove(name)
	return nil
}
