package blockpool

import (
	"bytes"
	"os"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/vmem"
)

// poison is NaN in every stored type.
const poison = 0xff

// page is the memory of one block.
type page struct {
	slot   int
	memory []byte
}

// arena hands out pages of one size from a range that could hold the whole
// budget, so growing never copies.
type arena struct {
	region    *vmem.Region
	pageBytes int
	inUse     []bool // by slot, as far as any was ever taken
	warm      []int  // free slots that are resident
	cold      []int  // free slots that were given back to the system
}

func newArena(pageBytes, pages int, huge bool) (*arena, error) {
	region, err := vmem.Reserve(pageBytes*pages, huge)
	return &arena{region: region, pageBytes: pageBytes}, err
}

func (a *arena) usedBytes() int64 {
	return int64(len(a.inUse)-len(a.warm)-len(a.cold)) * int64(a.pageBytes)
}

func (a *arena) take() (page, error) {
	list := &a.warm
	if len(a.warm) == 0 {
		if list = &a.cold; len(a.cold) == 0 {
			a.cold, a.inUse = append(a.cold, len(a.inUse)), append(a.inUse, false)
		}
	}
	slot := (*list)[len(*list)-1]
	memory, err := a.region.Use(slot*a.pageBytes, a.pageBytes)
	if err != nil {
		return page{}, err
	}
	if race.Enabled { // The detector sees only the Go heap.
		memory = bytes.Repeat([]byte{poison}, a.pageBytes)
	}
	*list, a.inUse[slot] = (*list)[:len(*list)-1], true
	return page{slot, memory}, nil
}

func (a *arena) put(p page) {
	if race.Enabled { // A stale reader now fails loudly.
		copy(p.memory, bytes.Repeat([]byte{poison}, a.pageBytes))
	}
	a.warm, a.inUse[p.slot] = append(a.warm, p.slot), false
}

// cool gives the longest idle page back to the system. It takes in free
// neighbours, because the system's pages straddle ours.
func (a *arena) cool() error {
	slot := a.warm[0]
	a.warm, a.cold = a.warm[1:], append(a.cold, slot)

	reach := os.Getpagesize()/a.pageBytes + 1
	first, end := slot, slot+1
	for first > max(slot-reach, 0) && !a.inUse[first-1] {
		first--
	}
	for end < min(slot+1+reach, len(a.inUse)) && !a.inUse[end] {
		end++
	}
	from := max(first*a.pageBytes, slot*a.pageBytes-os.Getpagesize()+1)
	to := min(end*a.pageBytes, (slot+1)*a.pageBytes+os.Getpagesize()-1)
	return a.region.Discard(from, to-from)
}
