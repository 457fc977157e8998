package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// Each client has a family of prompts, a chain of blocks that only it extends and
// that all may reuse. So a few counts describe the pool's whole state.
const (
	clients     = 5
	poolBlocks  = 14
	blockTokens = 4
)

// pool is the sequential model, in blocks. Eviction may take any that nobody holds,
// so it knows only bounds on how much of a family is cached.
type pool struct {
	family, holds, reserved [clients]int // by client
	least, most             [clients]int // by family
}

func (p *pool) held(family int) (blocks int) {
	for client, f := range p.family {
		if f == family {
			blocks = max(blocks, p.holds[client])
		}
	}
	return blocks
}

// totals returns the blocks that are held, and the least and most that may be cached besides.
func (p *pool) totals() (held, least, most int) {
	for i := range clients {
		held += p.held(i) + p.reserved[i]
		least += p.least[i] - p.held(i)
		most += p.most[i] - p.held(i)
	}
	return held, least, most
}

// A poolCall is a call with its result. apply advances the model, and reports whether the result was possible.
type poolCall interface{ apply(p *pool) bool }

type (
	opened    struct{ client, family, reused int }
	granted   struct{ client, blocks int }
	refused   struct{ blocks, available int }
	committed struct{ client int }
	aborted   struct{ client int }
	closed    struct{ client int }
	forgot    struct{}
	counted   struct{ held, evictable int }
)

func (o opened) apply(p *pool) bool {
	possible := p.least[o.family] <= o.reused && o.reused <= p.most[o.family]
	p.family[o.client] = o.family
	p.holds[o.client], p.least[o.family], p.most[o.family] = o.reused, o.reused, o.reused
	return possible
}

func (o granted) apply(p *pool) bool {
	p.reserved[o.client] = o.blocks
	held, _, most := p.totals()
	for family := 0; held+most > poolBlocks && family < clients; family++ {
		p.least[family] = p.held(family)
	}
	return held <= poolBlocks
}

func (o refused) apply(p *pool) bool {
	held, _, _ := p.totals()
	return o.available == poolBlocks-held && o.blocks > o.available
}

func (o committed) apply(p *pool) bool {
	length := p.holds[o.client] + p.reserved[o.client]
	p.reserved[o.client] = 0
	p.holds[o.client], p.least[o.client], p.most[o.client] = length, length, length
	return true
}

func (o aborted) apply(p *pool) bool { p.reserved[o.client] = 0; return true }
func (o closed) apply(p *pool) bool  { p.holds[o.client] = 0; return true }

func (forgot) apply(p *pool) bool {
	for family := range clients {
		p.least[family], p.most[family] = p.held(family), p.held(family)
	}
	return true
}

func (o counted) apply(p *pool) bool {
	held, least, most := p.totals()
	return o.held == held && least <= o.evictable && o.evictable <= most
}

var poolModel = porcupine.Model{
	Init: func() any { return pool{} },
	Step: func(state, input, _ any) (bool, any) {
		p := state.(pool)
		return input.(poolCall).apply(&p), p
	},
}

// client records its calls.
type client struct {
	number  int
	ctx     context.Context
	rt      *actors.Runtime
	rng     *rand.Rand
	clock   *atomic.Int64
	history []porcupine.Operation
	err     error
}

func (c *client) record(call func() (poolCall, error)) {
	start := c.clock.Add(1)
	o, err := call()
	end := c.clock.Add(1)
	c.history = append(c.history, porcupine.Operation{ClientId: c.number, Input: o, Call: start, Return: end})
	c.err = errors.Join(c.err, err)
}

func (c *client) blocks(bytes int64) int { return int(bytes / c.rt.Bytes(1)) }

// use opens a sequence, extends it if the family is its own, and closes it.
func (c *client) use(family int) {
	var s *actors.Sequence
	c.record(func() (_ poolCall, err error) {
		prompt := messages.Prompt{Tokens: make([]int32, poolBlocks*blockTokens+1), Salt: strconv.Itoa(family)}
		s, err = c.rt.Open(c.ctx, prompt)
		if err != nil {
			return nil, err
		}
		return opened{c.number, family, s.Reused() / blockTokens}, nil
	})
	if c.err != nil {
		return
	}
	for c.look(); family == c.number && c.rng.IntN(3) > 0; c.look() {
		c.extend(s, 1+c.rng.IntN(3))
	}
	c.record(func() (poolCall, error) { s.Close(); return closed{c.number}, nil })
	c.look()
}

func (c *client) extend(s *actors.Sequence, blocks int) {
	var step *actors.Step
	c.record(func() (_ poolCall, err error) {
		step, err = c.rt.Begin(c.ctx, []actors.Input{{Sequence: s, Tokens: make([]int32, blocks*blockTokens)}})
		if shortage, ok := errors.AsType[*messages.ShortageError](err); ok {
			return refused{c.blocks(shortage.Need), c.blocks(shortage.Available)}, nil
		}
		return granted{c.number, blocks}, err
	})
	if step == nil {
		return
	}
	c.record(func() (poolCall, error) {
		if c.rng.IntN(3) == 0 {
			step.Abort()
			return aborted{c.number}, nil
		}
		rows := func() messages.Rows { return messages.Rows{Data: make([]float32, blocks*blockTokens)} }
		return committed{c.number}, errors.Join(step.Attend(0, rows(), rows(), rows(), rows()), step.Commit())
	})
}

func (c *client) look() {
	c.record(func() (poolCall, error) {
		if c.rng.IntN(40) == 0 {
			return forgot{}, c.rt.Forget(c.ctx)
		}
		stats, err := c.rt.Stats(c.ctx)
		return counted{c.blocks(stats.Held), c.blocks(stats.Evictable)}, err
	})
}

func poolHistory(t *testing.T, seed uint64) (history []porcupine.Operation) {
	layers := []messages.Layer{{Heads: 1, KeyDim: 1}}
	rt, err := actors.Start(actors.Config{Layers: layers, Blocks: poolBlocks, BlockSize: blockTokens})
	require.NoError(t, err)
	var all [clients]client
	var clock atomic.Int64
	var group errgroup.Group
	for i := range all {
		c := &all[i]
		*c = client{number: i, ctx: t.Context(), rt: rt, rng: rand.New(rand.NewPCG(seed, uint64(i))), clock: &clock}
		group.Go(func() error {
			for range 40 {
				c.use([]int{i, c.rng.IntN(clients)}[c.rng.IntN(2)])
			}
			return c.err
		})
	}
	require.NoError(t, errors.Join(group.Wait(), rt.Close()))
	for _, c := range all {
		history = append(history, c.history...)
	}
	return history
}

func is[T poolCall](o porcupine.Operation) bool {
	_, ok := o.Input.(T)
	return ok
}

func TestThePoolIsLinearizable(t *testing.T) {
	shortages := 0
	onProcessors(t, func(t *testing.T, run uint64) {
		for seed := 10 * run; seed < 10*(run+1); seed++ {
			history := poolHistory(t, seed)
			result := porcupine.CheckOperationsTimeout(poolModel, history, time.Minute)
			require.Equal(t, porcupine.Ok, result, "seed %d", seed)
			if slices.ContainsFunc(history, is[refused]) {
				shortages++
			}
		}
	})
	require.Positive(t, shortages)
}

func TestAHistoryWithoutItsClosesIsNotLinearizable(t *testing.T) {
	history := slices.DeleteFunc(poolHistory(t, 0), is[closed])
	require.Equal(t, porcupine.Illegal, porcupine.CheckOperationsTimeout(poolModel, history, time.Minute))
}
