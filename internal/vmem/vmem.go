// Package vmem reserves memory outside the Go heap, where it neither moves nor
// paces the garbage collector, and costs nothing until it is touched.
package vmem

import (
	"fmt"
	"os"
	"unsafe"
)

const hugePage = 2 << 20

// Region is a reserved range of addresses.
type Region struct {
	mapping []byte
	bytes   []byte
}

// Reserve sets aside size bytes. With huge it asks for huge pages, where the
// system has them and the region dwarfs one.
func Reserve(size int, huge bool) (*Region, error) {
	align := os.Getpagesize()
	huge = huge && size >= 20*hugePage
	if huge {
		align = hugePage
	}
	mapping, err := reserve(size + align)
	if err != nil {
		return nil, fmt.Errorf("reserve %d bytes of address space: %w", size, err)
	}
	skip := int(-uintptr(unsafe.Pointer(&mapping[0])) & uintptr(align-1))
	adviseHuge(mapping, huge)
	return &Region{mapping: mapping, bytes: mapping[skip:][:size]}, nil
}

// Use makes a range ready to be touched and returns it. It reads as zero the first time.
func (r *Region) Use(offset, size int) ([]byte, error) {
	if size > len(r.bytes)-offset {
		return nil, fmt.Errorf("%d bytes at %d lie beyond the %d that are reserved", size, offset, len(r.bytes))
	}
	memory := r.bytes[offset : offset+size : offset+size]
	if err := commit(memory); err != nil {
		return nil, fmt.Errorf("commit %d bytes of memory: %w", size, err)
	}
	return memory, nil
}

// Discard gives the whole system pages within a range back. Their content is
// lost, and they need Use again.
func (r *Region) Discard(offset, size int) error {
	page := os.Getpagesize()
	from, to := (offset+page-1)/page*page, (offset+size)/page*page
	if from >= to {
		return nil
	}
	return discard(r.bytes[from:to])
}

// Release gives up the region. Touching it afterwards is a fault.
func (r *Region) Release() error {
	mapping := r.mapping
	*r = Region{}
	if mapping == nil {
		return nil
	}
	return release(mapping)
}

// Stride returns how far apart to lay blocks of a size that are read side by side. At a multiple of 4 KiB they would
// all be at the same sets of a cache at once, which costs decode a tenth of its speed. It adds less than 1%.
func Stride(blockBytes int) int {
	const period, stagger = 4 << 10, 9 * 64
	if blockBytes%period != 0 || blockBytes < 100*stagger {
		return blockBytes
	}
	return blockBytes + stagger
}
