package blockpool

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/race"
)

func residentBytes(t *testing.T) int64 {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil || race.Enabled {
		t.Skip("resident memory is measured on Linux, with blocks off the heap")
	}
	pages, err := strconv.ParseInt(strings.Fields(string(text))[1], 10, 64)
	require.NoError(t, err)
	return pages * int64(os.Getpagesize())
}

func fill(t *testing.T, m *memory, group, pageBytes int) (pages []page) {
	for m.free() >= int64(pageBytes) {
		p, err := m.take(group)
		require.NoError(t, err)
		for i := range p.memory {
			p.memory[i] = byte(p.number) | 1
		}
		pages = append(pages, p)
	}
	return pages
}

func TestPageSizesShareOneBudget(t *testing.T) {
	const budget = 64 << 20
	groups := []layout.Group{{BlockBytes: 1 << 20}, {BlockBytes: 23_040}, {BlockBytes: 300_032}}
	before := residentBytes(t)
	m, err := newMemory(groups, budget)
	require.NoError(t, err)
	require.Less(t, residentBytes(t)-before, int64(1<<20), "memory is touched on demand")

	for round := range 2 * len(groups) {
		g := round % len(groups)
		pages := fill(t, m, g, groups[g].BlockBytes)
		require.InDelta(t, budget, residentBytes(t)-before, 0.05*budget)
		for _, p := range pages {
			m.put(g, p)
		}
	}
	require.NoError(t, m.release())
	require.Less(t, residentBytes(t)-before, int64(budget/20))
}

func TestGivingPagesBackSparesTheirNeighbours(t *testing.T) {
	groups := []layout.Group{{BlockBytes: 1344}, {BlockBytes: 9024}}
	m, err := newMemory(groups, 1<<20)
	require.NoError(t, err)
	defer func() { require.NoError(t, m.release()) }()

	var kept []page
	for i, p := range fill(t, m, 0, groups[0].BlockBytes) {
		if i%9 == 0 {
			kept = append(kept, p)
		} else {
			m.put(0, p)
		}
	}
	fill(t, m, 1, groups[1].BlockBytes)
	require.NotEmpty(t, m.arenas[0].discarded)
	for _, p := range kept {
		require.NotContains(t, p.memory, byte(0))
	}
}
