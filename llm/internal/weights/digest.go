package weights

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// Digest hashes all that [Tensor.Floats] and [Matrices.Fill] have read, as the files
// store it. It depends neither on the order of reading nor on the layout in memory.
func (c *Checkpoint) Digest() uint64 { return c.digest.Load() }

// addToDigest takes whole rows, which begin offset bytes into the tensor. Each
// is hashed with its offset, so that the hashes can be added in any order.
func (t Tensor) addToDigest(stored []byte, offset int64) {
	if len(stored) == 0 {
		return
	}
	rowBytes := t.stored.size
	if t.hasRows() {
		rowBytes /= int64(t.Shape[0])
	}
	var key [24]byte
	binary.LittleEndian.PutUint64(key[:], xxhash.Sum64String(t.stored.dtype+" "+t.Name))
	sum := uint64(0)
	for row := int(offset / rowBytes); len(stored) > 0; row, stored = row+1, stored[rowBytes:] {
		binary.LittleEndian.PutUint64(key[8:], uint64(t.start+int64(t.rowInFile(row))*rowBytes))
		binary.LittleEndian.PutUint64(key[16:], xxhash.Sum64(stored[:rowBytes]))
		sum += xxhash.Sum64(key[:])
	}
	t.digest.Add(sum)
}
