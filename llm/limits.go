package llm

import (
	"errors"
	"fmt"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
)

// sparseChunk is the most tokens of a prompt that XAttention gets in one step,
// unless MaxBatchTokens is more. It bounds the model's scratch memory.
const sparseChunk = 8192

// limit is a number of tokens, and what sets it.
type limit struct {
	tokens int
	by     string
}

func (l limit) within(other limit) limit {
	if other.tokens < l.tokens {
		return other
	}
	return l
}

// limits bound a request.
type limits struct {
	context limit // a prompt and its answer
	longest limit // a prompt and one token more; with eviction it can be less than context
	chunks  chunking
}

// chunking is how the lossy features need a branch's tokens cut into steps.
type chunking struct {
	// apart keeps an answer's tokens out of the prompt's steps, and out of the prompt that the runtime is given.
	// The eviction budget starts at the prompt's end, and sparse prefill stops there.
	apart bool
	whole int // if not 0, the tokens in each step of a prompt
	later int // if not 0, the most tokens in a step after the prompt
}

// setLimits derives the limits from the model's context and the runtime's budget.
func (m *Model) setLimits(c Config) error {
	own := limit{m.weights.Context, "the model's context"}
	memory := limit{m.runtime.Capacity(), "the cache's budget of " + size(m.runtime.Config().Memory)}
	m.context = own
	if c.Eviction.Rotate { // Positions then count only what is held.
		m.context = limit{attention.MaxPosition, "the range of positions"}
	}
	if c.MaxContext > m.context.tokens {
		return fmt.Errorf("a context of %d tokens was asked for, but the model's is %d", c.MaxContext, m.context.tokens)
	} else if c.MaxContext > 0 {
		m.context = limit{c.MaxContext, "the configured context"}
	}
	if length := m.weights.Pipeline.MaxLength; c.MaxContext == 0 && length > 0 {
		m.context = m.context.within(limit{length, "the model's maximum length"})
	}
	m.chunks.apart = c.Eviction.Budgeted() || c.SparsePrefill.Method != ""
	if c.SparsePrefill.Method == eviction.XAttention {
		m.chunks.whole = max(sparseChunk, c.MaxBatchTokens)
	}

	blockSize := m.runtime.Config().BlockSize
	least := c.Eviction.Room(blockSize)
	m.longest = m.context.within(own).within(memory)
	switch {
	case c.Eviction.Policy == nil:
		m.context = m.longest
		return nil
	case !c.Eviction.Budgeted():
		m.longest = m.context
	}
	if c.Eviction.Rotate {
		m.chunks.later = own.tokens - least + 1
		if m.chunks.later < 1 {
			return fmt.Errorf("eviction lets a sequence hold %d tokens, but %s is %d", least, own.by, own.tokens)
		}
	}
	if need := m.runtime.LeastBytes(m.context.tokens); need > m.runtime.Config().Memory {
		return fmt.Errorf("eviction needs %s for %d tokens and any windows and state, which is beyond %s",
			size(need), min(least, m.context.tokens), memory.by)
	}
	return nil
}

// promptBytes returns the fewest bytes that a job takes to get past its prompt. Under pressure
// a lone sequence can lose blocks on the way, but not those that it goes on to share.
func (m *Model) promptBytes(j *job) int64 {
	if j.Width() == 1 && !m.config.Eviction.Budgeted() {
		return m.runtime.LeastBytes(len(j.prompt))
	}
	return m.runtime.Bytes(len(j.prompt)) + int64(j.Width()-1)*forkBytes(m.runtime)
}

// checkLossy refuses what the engine cannot do beside eviction.
func (c Config) checkLossy() error {
	switch {
	case c.Eviction.Policy != nil && (c.Speculate > 0 || c.DraftModel != ""):
		return errors.New("eviction does not go with speculation, whose drafts would change what is evicted")
	case c.Eviction.Rotate && c.ContextShift:
		return errors.New("eviction with rotation does not go with context shift: " +
			"it has no end of the context to shift at")
	}
	return nil
}

// next returns how many of a branch's tokens may go into a step, and whether all of
// those should, even beyond the step's limit.
func (c chunking) next(br *branch, prompt int) (tokens int, whole bool) {
	tokens = br.pending()
	left := prompt - br.computed
	switch {
	case left > 0 && c.whole > 0:
		return min(tokens, left, c.whole), true
	case left > 0 && c.apart:
		return min(tokens, left), false
	case c.later > 0:
		return min(tokens, c.later), false
	}
	return tokens, false
}
