package llm

import (
	"github.com/dustin/go-humanize"

	"github.com/quire/quire/internal/vmem"
)

// The default budget has a ceiling because the prefix cache fills any budget in time.
const (
	leastDefaultBudget = 16 << 20
	mostDefaultBudget  = 4 << 30
)

func defaultBudget(weightBytes int64) int64 { return budgetWithin(vmem.Limit(), weightBytes) }

func budgetWithin(limit, weightBytes int64) int64 {
	return min(max((limit-weightBytes)/2, leastDefaultBudget), mostDefaultBudget)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
