package llm

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/llm/model"
)

// The default budget has a ceiling because the prefix cache fills any budget in time.
const (
	leastDefaultBudget = 16 << 20
	mostDefaultBudget  = 4 << 30
	mostBudgetBeside   = 1 << 30
)

func (m *Model) defaultBudget(c Config) int64 {
	budget := budgetWithin(vmem.Limit(), m.weightBytes()+c.Beside.reservedBytes())
	if c.Beside != nil {
		budget = max(min(budget/2, mostBudgetBeside), leastDefaultBudget)
	}
	if m.weights.Encoder {
		budget = min(budget, c.encoderBudget(m.weights.Info))
	}
	return budget
}

// encoderBudget returns the bytes for two steps of an encoder, each with its longest text and a partly
// filled block for every sequence. More would never be used.
func (c Config) encoderBudget(info model.Info) int64 {
	tokens := info.Context + cmp.Or(c.MaxBatchTokens, defaultBatchTokens) +
		2*cmp.Or(c.MaxSequences, defaultSequences)*cmp.Or(c.BlockSize, actors.DefaultBlockSize)
	layer := info.Layers[0]
	const padding = 16 // of a head's values
	return 2 * int64(tokens) * int64(layer.Heads*(2*layer.KeyDim+padding)*asm.F32.Size())
}

// longestStep returns the most tokens in a step of an encoder, which takes each text whole.
func (m *Model) longestStep(c Config) int {
	return max(m.context.tokens, cmp.Or(c.MaxBatchTokens, defaultBatchTokens))
}

// scratchBytes returns the most scratch memory that an encoder takes. That of other models is small, and not counted.
func (m *Model) scratchBytes(c Config) int64 { return m.weights.RowBytes * int64(m.longestStep(c)) }

// reservedBytes returns the weights, scratch and budgets of a model, which may be nil, and of those that it is beside.
func (m *Model) reservedBytes() int64 {
	if m == nil {
		return 0
	}
	return m.weightBytes() + m.scratchBytes(m.config) + m.config.CacheMemory + m.config.Beside.reservedBytes()
}

func budgetWithin(limit, weightBytes int64) int64 {
	return min(max((limit-weightBytes)/2, leastDefaultBudget), mostDefaultBudget)
}

// checkBudgetFits refuses a cache that would in time take the memory that the weights need.
func checkBudgetFits(budget, weightBytes, otherBytes int64) error {
	limit := vmem.Limit()
	if weightBytes+budget+otherBytes <= limit {
		return nil
	}
	others := ""
	if otherBytes > 0 {
		others = fmt.Sprintf(", beside %s for scratch and other models", size(otherBytes))
	}
	return fmt.Errorf("the weights take %s and the cache's budget is %s%s, "+
		"but the machine or container has %s of memory", size(weightBytes), size(budget), others, size(limit))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
