package llm

import (
	"fmt"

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

// checkBudgetFits refuses a cache that would in time take the memory that the weights need.
func checkBudgetFits(budget, weightBytes int64) error {
	if limit := vmem.Limit(); weightBytes+budget > limit {
		return fmt.Errorf("the weights take %s and the cache's budget is %s, "+
			"but the machine or container has %s of memory", size(weightBytes), size(budget), size(limit))
	}
	return nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
