package blockpool

import (
	"bytes"
	"errors"
	"os"
	"sort"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/vmem"
)

// poison is the byte that fills free blocks in race builds. It reads as NaN in every stored type.
const poison = 0xff

// page is the memory of one block.
type page struct {
	number int // in its arena
	memory []byte
}

// arena hands out pages of one size. Its address space could hold the whole budget, and is
// touched on demand, so growing never copies.
type arena struct {
	pageBytes int
	huge      bool
	regions   []region
	capacity  int // pages in all regions

	inUse     []bool // by page number, up to the highest ever taken
	resident  []int  // free pages that are still in memory, the longest idle first
	discarded []int  // free pages that were given back to the system
}

// region is the address space of the pages from first up to end.
type region struct {
	*vmem.Region
	first, end int
}

// cover reserves address space for a budget, if there is too little.
func (a *arena) cover(budget int64) error {
	wanted := int(budget / int64(a.pageBytes))
	if wanted <= a.capacity {
		return nil
	}
	pages := max(wanted-a.capacity, a.capacity) // Doubling keeps the regions few.
	reserved, err := vmem.Reserve(pages*vmem.Stride(a.pageBytes), a.huge)
	if err != nil {
		return err
	}
	a.regions = append(a.regions, region{reserved, a.capacity, a.capacity + pages})
	a.capacity += pages
	return nil
}

func (a *arena) regionOf(number int) region {
	return a.regions[sort.Search(len(a.regions)-1, func(i int) bool { return number < a.regions[i].end })]
}

func (a *arena) usedBytes() int64 {
	return int64(len(a.inUse)-len(a.resident)-len(a.discarded)) * int64(a.pageBytes)
}

func (a *arena) idleBytes() int64 { return int64(len(a.resident)) * int64(a.pageBytes) }

func (a *arena) take() (page, error) {
	if len(a.resident)+len(a.discarded) == 0 {
		a.discarded = append(a.discarded, len(a.inUse))
		a.inUse = append(a.inUse, false)
	}
	list := &a.resident
	if len(a.resident) == 0 {
		list = &a.discarded
	}
	number := (*list)[len(*list)-1]
	r := a.regionOf(number)
	memory, err := r.Use((number-r.first)*vmem.Stride(a.pageBytes), a.pageBytes)
	if err != nil {
		return page{}, err
	}
	if race.Enabled { // The detector sees only the Go heap.
		memory = bytes.Repeat([]byte{poison}, a.pageBytes)
	}
	*list = (*list)[:len(*list)-1]
	a.inUse[number] = true
	return page{number, memory}, nil
}

func (a *arena) put(p page) {
	if race.Enabled { // A stale reader now fails loudly.
		copy(p.memory, bytes.Repeat([]byte{poison}, a.pageBytes))
	}
	a.resident = append(a.resident, p.number)
	a.inUse[p.number] = false
}

// discardOne gives the longest idle page back to the system. The range extends into free
// neighbours, because the system's pages straddle the arena's.
func (a *arena) discardOne() error {
	number := a.resident[0]
	a.resident = a.resident[1:]
	a.discarded = append(a.discarded, number)

	r := a.regionOf(number)
	neighbours := os.Getpagesize()/a.pageBytes + 1
	first, end := number, number+1
	for first > max(number-neighbours, r.first) && !a.inUse[first-1] {
		first--
	}
	for end < min(number+1+neighbours, len(a.inUse), r.end) && !a.inUse[end] {
		end++
	}
	offset := func(number int) int { return (number - r.first) * vmem.Stride(a.pageBytes) }
	from := max(offset(first), offset(number)-os.Getpagesize()+1)
	to := min(offset(end), offset(number+1)+os.Getpagesize()-1)
	return r.Discard(from, to-from)
}

func (a *arena) release() (err error) {
	for _, r := range a.regions {
		err = errors.Join(err, r.Release())
	}
	return err
}
