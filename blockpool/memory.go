package blockpool

import (
	"errors"
	"slices"

	"github.com/quire/quire/internal/kind"
)

// memory spends one budget on pages of several sizes, each from its own arena.
type memory struct {
	budget  int64
	arenas  []*arena
	byGroup []*arena
}

func newMemory(groups []kind.Group, budget int64) (*memory, error) {
	m := &memory{budget: budget}
	// Only a lone arena never gives pages back, which would break up huge ones.
	huge := !slices.ContainsFunc(groups, func(g kind.Group) bool { return g.BlockBytes != groups[0].BlockBytes })
	for _, group := range groups {
		i := slices.IndexFunc(m.arenas, func(a *arena) bool { return a.pageBytes == group.BlockBytes })
		if i < 0 {
			a, err := newArena(group.BlockBytes, int(budget/int64(group.BlockBytes)), huge)
			if err != nil {
				return nil, errors.Join(err, m.release())
			}
			i, m.arenas = len(m.arenas), append(m.arenas, a)
		}
		m.byGroup = append(m.byGroup, m.arenas[i])
	}
	return m, nil
}

func (m *memory) free() int64 {
	free := m.budget
	for _, a := range m.arenas {
		free -= a.usedBytes()
	}
	return free
}

// take returns a page for a group. The budget must have room for it.
func (m *memory) take(group int) (page, error) {
	wanted := m.byGroup[group]
	if len(wanted.warm) == 0 {
		// A page is about to be touched, so the idle pages of other sizes make way.
		excess := int64(wanted.pageBytes) - m.free()
		for _, a := range m.arenas {
			excess += int64(len(a.warm)) * int64(a.pageBytes)
		}
		for _, a := range m.arenas {
			for ; excess > 0 && len(a.warm) > 0; excess -= int64(a.pageBytes) {
				if err := a.cool(); err != nil {
					return page{}, err
				}
			}
		}
	}
	return wanted.take()
}

func (m *memory) put(group int, p page) { m.byGroup[group].put(p) }

func (m *memory) release() (err error) {
	for _, a := range m.arenas {
		err = errors.Join(err, a.region.Release())
	}
	return err
}
