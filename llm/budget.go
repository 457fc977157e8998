package llm

import (
	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

// The default budget has a ceiling because the prefix cache fills any budget in time.
const (
	leastDefaultBudget = 16 << 20
	mostDefaultBudget  = 4 << 30
)

func defaultBudget(weightBytes int64) int64 { return budgetWithin(memoryLimit(), weightBytes) }

func budgetWithin(limit, weightBytes int64) int64 {
	return min(max((limit-weightBytes)/2, leastDefaultBudget), mostDefaultBudget)
}

// memoryLimit returns the machine's memory, or the container's if that is less.
func memoryLimit() int64 {
	limit := uint64(1 << 62)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := source(); err == nil && bytes > 0 {
			limit = min(limit, bytes)
		}
	}
	return int64(limit)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
