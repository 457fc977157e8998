package llm

import (
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/quire/quire/llm/internal/grammar"
)

// Limits of the cache of compiled grammars.
const (
	maxCachedGrammars     = 256
	maxCachedGrammarBytes = 16 << 20
)

// grammarCache keeps the grammars that were used last.
type grammarCache struct {
	mu      sync.Mutex
	entries []cachedGrammar // the least recently used first
	bytes   int
}

type cachedGrammar struct {
	key     [sha256.Size]byte
	grammar *grammar.Grammar
}

func (c *grammarCache) index(key [sha256.Size]byte) int {
	return slices.IndexFunc(c.entries, func(e cachedGrammar) bool { return e.key == key })
}

// get returns the grammar with a key, or nil.
func (c *grammarCache) get(key [sha256.Size]byte) *grammar.Grammar {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.index(key)
	if i < 0 {
		return nil
	}
	entry := c.entries[i]
	c.entries = append(slices.Delete(c.entries, i, i+1), entry)
	return entry.grammar
}

func (c *grammarCache) put(key [sha256.Size]byte, g *grammar.Grammar) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.index(key) >= 0 {
		return
	}
	c.entries = append(c.entries, cachedGrammar{key, g})
	c.bytes += g.Bytes()
	for len(c.entries) > maxCachedGrammars || c.bytes > maxCachedGrammarBytes {
		c.bytes -= c.entries[0].grammar.Bytes()
		c.entries = slices.Delete(c.entries, 0, 1)
	}
}
