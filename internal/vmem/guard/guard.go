// Package guard gives tests buffers that border on an inaccessible page, so that
// assembly which strays from one by a single byte faults.
package guard

import (
	"os"
	"testing"
	"unsafe"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/vmem"
)

// Arena hands out buffers. A nil one uses the heap.
type Arena struct {
	t       *testing.T
	atEnd   bool
	regions []*vmem.Region
}

// BothSides runs a test twice: with a guard directly before each buffer, and
// directly after. The race detector sees only the heap, so under it there is one run, on that.
func BothSides(t *testing.T, test func(t *testing.T, a *Arena)) {
	if race.Enabled {
		test(t, nil)
		return
	}
	for _, side := range []string{"guard before", "guard after"} {
		t.Run(side, func(t *testing.T) {
			a := &Arena{t: t, atEnd: side == "guard after"}
			defer a.Free()
			test(t, a)
		})
	}
}

// Make returns n zeros, of a type without pointers.
func Make[T any](a *Arena, n int) []T {
	if a == nil || n == 0 {
		return make([]T, n)
	}
	var element T
	page, size := os.Getpagesize(), n*int(unsafe.Sizeof(element))
	inner := (size + page - 1) / page * page
	region, err := vmem.Reserve(inner+2*page, false)
	a.must(err)
	a.regions = append(a.regions, region)
	memory, err := region.Use(0, inner+2*page)
	a.must(err)
	a.must(forbid(memory[:page]))
	a.must(forbid(memory[page+inner:]))
	if a.atEnd {
		memory = memory[inner-size:]
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[page])), n)
}

// Clone returns a guarded copy.
func Clone[T any](a *Arena, x []T) []T { return append(Make[T](a, len(x))[:0], x...) }

// Free ends all buffers. Long tests call it as they go, since systems limit the number of mappings.
func (a *Arena) Free() {
	if a == nil {
		return
	}
	for _, region := range a.regions {
		a.must(region.Release())
	}
	a.regions = nil
}

func (a *Arena) must(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
