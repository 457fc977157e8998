package blockpool

import (
	"errors"
	"slices"

	"github.com/quire/quire/internal/layout"
)

// memory spends one budget on pages of several sizes, each from its own arena.
type memory struct {
	budget  int64
	arenas  []*arena
	byGroup []*arena
}

func newMemory(groups []layout.Group, budget int64) (*memory, error) {
	m := &memory{budget: budget}
	// Arenas of several sizes keep giving pages back, which would break up huge ones.
	huge := !slices.ContainsFunc(groups, func(g layout.Group) bool { return g.BlockBytes != groups[0].BlockBytes })
	for _, group := range groups {
		i := slices.IndexFunc(m.arenas, func(a *arena) bool { return a.pageBytes == group.BlockBytes })
		if i < 0 {
			i = len(m.arenas)
			m.arenas = append(m.arenas, &arena{pageBytes: group.BlockBytes, huge: huge})
		}
		m.byGroup = append(m.byGroup, m.arenas[i])
	}
	if err := m.cover(budget); err != nil {
		return nil, errors.Join(err, m.release())
	}
	return m, nil
}

// cover reserves address space for a budget.
func (m *memory) cover(budget int64) error {
	for _, a := range m.arenas {
		if err := a.cover(budget); err != nil {
			return err
		}
	}
	return nil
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
	a := m.byGroup[group]
	if len(a.resident) == 0 { // A page is about to be touched, so idle pages of other sizes are discarded.
		if err := m.discardIdle(m.free() - int64(a.pageBytes)); err != nil {
			return page{}, err
		}
	}
	return a.take()
}

func (m *memory) put(group int, p page) { m.byGroup[group].put(p) }

// discardIdle gives free pages back to the system, until at most keep bytes of them are resident.
func (m *memory) discardIdle(keep int64) error {
	excess := -keep
	for _, a := range m.arenas {
		excess += a.idleBytes()
	}
	for _, a := range m.arenas {
		for ; excess > 0 && len(a.resident) > 0; excess -= int64(a.pageBytes) {
			if err := a.discardOne(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *memory) release() (err error) {
	for _, a := range m.arenas {
		err = errors.Join(err, a.release())
	}
	return err
}
