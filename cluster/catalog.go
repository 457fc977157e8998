package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm/tokenizer"
)

const (
	// A card counts as absent when it has not been heard of for absentAfter.
	absentAfter = 4500 * time.Millisecond
	// maxListed limits the cards that are remembered.
	maxListed = 1024
)

// catalog is the models of other nodes. A model has several cards if its nodes have different limits or defaults.
type catalog struct {
	mu         sync.Mutex
	listed     map[serving.Card]*listed
	tokenizers map[string]*fetchedTokenizer // by family
}

type listed struct {
	heard time.Time
	// reader is the node that has last answered a call, or nil. It reads the next request without an auction.
	reader *bid
}

func (l *listed) present() bool { return l != nil && time.Since(l.heard) < absentAfter }

type fetchedTokenizer struct {
	fetching chan struct{} // holds a value meanwhile
	fetched  bool
	*tokenizer.Tokenizer
}

func (c *catalog) init() {
	c.listed, c.tokenizers = map[serving.Card]*listed{}, map[string]*fetchedTokenizer{}
}

// note enters some cards, and returns those that are new.
func (c *catalog) note(cards []serving.Card) (added []serving.Card) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.listed) >= maxListed {
		maps.DeleteFunc(c.listed, func(_ serving.Card, l *listed) bool { return !l.present() })
	}
	for _, card := range cards {
		if c.listed[card] == nil {
			c.listed[card], added = &listed{}, append(added, card)
		}
		c.listed[card].heard = time.Now()
	}
	return added
}

func (c *catalog) has(card serving.Card) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listed[card].present()
}

func (c *catalog) noteReader(card serving.Card, node bid) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.listed[card]; l != nil {
		l.reader = &node
	}
}

// reader returns the bid of a card's reader, or nil. It forgets that until the reader has answered again, so
// a frozen one holds up a single request.
func (c *catalog) reader(card serving.Card) (bids []bid) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.listed[card]; l != nil && l.reader != nil {
		bids, l.reader = []bid{*l.reader}, nil
	}
	return bids
}

func (m member) Cards() (present, absent []serving.Card) {
	c := &m.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, card := range slices.SortedFunc(maps.Keys(c.listed), mostCapableFirst) {
		if c.listed[card].present() {
			present = append(present, card)
		} else {
			absent = append(absent, card)
		}
	}
	return present, absent
}

// mostCapableFirst orders cards by name, and those of a name by their limits. All nodes choose the same one.
func mostCapableFirst(a, b serving.Card) int {
	lacks := map[bool]int{true: 1}
	order := cmp.Or(
		cmp.Compare(a.Name, b.Name), cmp.Compare(b.Context, a.Context),
		cmp.Compare(lacks[a.NoPrefixCache], lacks[b.NoPrefixCache]), cmp.Compare(b.MaxSequences, a.MaxSequences),
	)
	if order != 0 {
		return order
	}
	return cmp.Compare(cardID(a), cardID(b))
}

// tokenizerOf returns the tokenizer of another node's model, which it fetches the first time. Replies need
// it for the text of tokens.
func (c *catalog) tokenizerOf(ctx context.Context, r *route) (*tokenizer.Tokenizer, error) {
	c.mu.Lock()
	t := c.tokenizers[r.card.Family]
	if t == nil {
		t = &fetchedTokenizer{fetching: make(chan struct{}, 1)}
		c.tokenizers[r.card.Family] = t
	}
	c.mu.Unlock()
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t.fetched {
		return t.Tokenizer, nil
	}
	last, err := r.read(ctx, call{Method: tokenizerMethod})
	if err != nil {
		return nil, err
	}
	if len(last.Data) > 0 {
		t.Tokenizer, err = tokenizer.Unpack(last.Data)
		if err != nil {
			return nil, fmt.Errorf("the tokenizer of %s: %w", r.card.Name, err)
		}
		if r.node.loaded != nil {
			r.node.loaded()
		}
	}
	t.fetched = true
	return t.Tokenizer, nil
}

func (r *route) errNoNode() *serving.Failure {
	return unavailable("no node that has the model %s can be reached", r.card.Name)
}
