package eviction

import (
	"errors"
	"fmt"
)

// Config turns eviction on. Sizes are tokens, in multiples of the block size. Only
// layers with full attention lose blocks: windows and state are bounded anyway.
type Config struct {
	Policy Policy // nil is off
	// A sequence's first and last tokens are never lost, nor is its last block.
	Start, Recent int
	// Max is each sequence's budget. After a step that leaves its prompt complete and a
	// block or more beyond Max, each layer gives up blocks of its own choosing. With
	// 0 sequences have no budget, and lose blocks only when the pool runs short.
	Max int
	// Spare is how many blocks beyond Max the policy may keep.
	Spare int
	// Rotate closes the gaps under a budget: later keys are shifted by the layer's RoPE, and
	// new tokens get positions that count only what is held.
	Rotate  bool
	Scoring Scoring
}

// Scoring says how attention weights become the scores of blocks.
type Scoring struct {
	// Queries is how many of a prompt's last tokens are scored, as in SnapKV, and of
	// each step after it. With 0 nothing is scored. It may be AllQueries.
	Queries int
	// Pool is the width of max pooling: a token gets the highest score among the Pool tokens
	// that start with it. 0 means 1.
	Pool int
	// History makes a score the mean over the last History steps since the sequence last
	// lost a block. With 0 it is the sum over all steps.
	History int
}

// AllQueries scores every token.
const AllQueries = -1

const (
	maxTokens = 1 << 30 // keeps sizes far from overflow
	maxCount  = 1 << 16 // of Spare and the fields of Scoring, which take memory
)

// Budgeted reports whether each sequence has a budget.
func (c Config) Budgeted() bool { return c.Policy != nil && c.Max > 0 }

// Room returns the capacity, in tokens, with which a sequence can decode indefinitely once its
// prompt is complete. Under a budget it never holds more.
func (c Config) Room(blockSize int) int {
	if c.Budgeted() {
		return c.Max + (c.Spare+1)*blockSize
	}
	return c.Start + c.Recent + 2*blockSize // a block to lose, and one to fill
}

// Check reports what makes the configuration impossible, if anything.
func (c Config) Check(blockSize int) error {
	if c.Policy == nil {
		if c != (Config{}) {
			return errors.New("eviction has settings, but no policy")
		}
		return nil
	}
	if err := checkSizes(blockSize, size{"start", c.Start}, size{"recent", c.Recent}, size{"max", c.Max}); err != nil {
		return fmt.Errorf("eviction: %w", err)
	}
	switch s := c.Scoring; {
	case c.Max > 0 && c.Max <= c.Start+c.Recent:
		return fmt.Errorf("eviction: max is %d, but must be above start and recent together, %d + %d",
			c.Max, c.Start, c.Recent)
	case c.Max == 0 && (c.Rotate || c.Spare != 0):
		return errors.New("eviction: rotation and spare blocks need a budget, and this policy acts under pressure")
	case min(c.Spare, s.Queries-AllQueries, s.Pool, s.History) < 0,
		max(c.Spare, s.Queries, s.Pool, s.History) > maxCount:
		return fmt.Errorf("eviction: the spare blocks (%d), queries (%d), pool (%d) and history (%d) must be 0 to %d",
			c.Spare, s.Queries, s.Pool, s.History, maxCount)
	}
	return check(c.Policy, c)
}

func check(policy Policy, c Config) error {
	if checker, ok := policy.(interface{ Check(Config) error }); ok {
		if err := checker.Check(c); err != nil {
			return fmt.Errorf("eviction: %s: %w", name(policy), err)
		}
	}
	return nil
}

func name(policy Policy) string {
	if named, ok := policy.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", policy)
}

// String describes the configuration in a few words.
func (c Config) String() string {
	if c.Policy == nil {
		return "no eviction"
	}
	text := fmt.Sprintf("eviction by %s beyond %d tokens", name(c.Policy), c.Max)
	if c.Max == 0 {
		text = fmt.Sprintf("eviction by %s under pressure", name(c.Policy))
	}
	text += fmt.Sprintf(" (start %d, recent %d", c.Start, c.Recent)
	if c.Scoring.Queries > 0 {
		text += fmt.Sprintf(", last %d queries scored", c.Scoring.Queries)
	}
	if c.Rotate {
		text += ", rotated"
	}
	return text + ")"
}

type size struct {
	name   string
	tokens int
}

func checkSizes(blockSize int, sizes ...size) error {
	for _, s := range sizes {
		if s.tokens < 0 || s.tokens > maxTokens || s.tokens%max(blockSize, 1) != 0 {
			return fmt.Errorf("%s is %d tokens, but must be a multiple of the block size of %d, from 0 to %d",
				s.name, s.tokens, blockSize, maxTokens)
		}
	}
	return nil
}
