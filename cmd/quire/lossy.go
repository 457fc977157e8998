package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/eviction"
)

// lossyFlags turn on eviction and sparse prefill, which change answers. A flag that is absent
// keeps its preset's value.
type lossyFlags struct {
	Evict        string   `placeholder:"POLICY" help:"Take blocks from running sequences. When the cache is full: fifo, score or adaptive-rkv. Beyond a budget for each: window, sum, norm-sum, snapkv, rkv or kvcrush."`
	EvictMax     count    `placeholder:"N" help:"Budget of each sequence in tokens (default 672)."`
	EvictStart   *int     `placeholder:"N" help:"First tokens that are never evicted (default 32 with a budget, else 0)."`
	EvictRecent  *int     `placeholder:"N" help:"Last tokens that are never evicted (default 128 with a budget, else 0)."`
	EvictRotate  bool     `help:"Close the gaps by rotating keys, so that answers can pass the model's context."`
	EvictQueries *int     `placeholder:"N" help:"Score only the last N tokens of a prompt; 0 scores all (default 8; 0 for sum and norm-sum)."`
	EvictPool    count    `placeholder:"N" help:"Width of the max pool over scores (default 7 with a budget, else 1)."`
	EvictHistory count    `placeholder:"N" help:"Average the scores of the last N steps (default 8 for rkv; the others sum all)."`
	EvictMass    *float64 `placeholder:"P" help:"Share of attention that rkv and adaptive-rkv keep by score (default 0.9)."`
	EvictSpare   *int     `placeholder:"N" help:"Blocks beyond the budget that kvcrush spares (default 2)."`
	EvictAnchor  string   `placeholder:"KIND" help:"Anchor of kvcrush: random (default), zeros, ones, alternating or mean."`
	EvictSeed    *uint64  `placeholder:"N" help:"Seed of a random anchor (default 0)."`

	SparsePrefill   string   `placeholder:"METHOD" help:"Skip attention in long prompts: tri-shape or xattention."`
	SparseTail      *int     `placeholder:"N" help:"Keep a chunk dense if fewer than N tokens of the prompt follow it (default 100)."`
	SparseStart     *int     `placeholder:"N" help:"First tokens that tri-shape attends (default 128)."`
	SparseRecent    *int     `placeholder:"N" help:"Last cached tokens that tri-shape attends (default 1920)."`
	SparseThreshold *float32 `placeholder:"P" help:"Share of the estimated attention that xattention keeps (default 0.8)."`
	SparseBlock     *int     `placeholder:"N" help:"Side of the squares that xattention keeps or hides (default 64)."`
	SparseStride    *int     `placeholder:"N" help:"Side of the squares that xattention samples (default 8)."`
}

// configs returns what the flags ask for. It refuses a flag that would do nothing.
func (f *lossyFlags) configs(blockSize int) (evict eviction.Config, prefill eviction.Prefill, err error) {
	blockSize = cmp.Or(blockSize, actors.DefaultBlockSize)
	evict, err = f.eviction(blockSize)
	if err == nil {
		prefill, err = f.prefill(blockSize)
	}
	return evict, prefill, cmp.Or(err, evict.Check(blockSize), prefill.Check(blockSize))
}

func (f *lossyFlags) eviction(blockSize int) (c eviction.Config, err error) {
	if f.Evict != "" {
		c, err = eviction.Preset(f.Evict, blockSize)
		if err != nil {
			return c, err
		}
	}
	_, crushes := c.Policy.(eviction.KVCrush)
	hasMass := false
	scores := c.Scoring.Queries != 0
	switch policy := c.Policy.(type) {
	case eviction.RKV:
		override(&policy.Mass, f.EvictMass)
		c.Policy = policy
		hasMass = true
	case eviction.AdaptiveRKV:
		override(&policy.Mass, f.EvictMass)
		c.Policy = policy
		hasMass = true
	case eviction.KVCrush:
		override(&policy.Seed, f.EvictSeed)
		policy.Anchor = cmp.Or(eviction.Anchor(strings.ToLower(f.EvictAnchor)), policy.Anchor)
		c.Policy = policy
	}
	budgetGiven := f.EvictMax != 0 || f.EvictRotate
	scoringGiven := f.EvictQueries != nil || f.EvictPool+f.EvictHistory != 0
	crushGiven := f.EvictSpare != nil || f.EvictAnchor != "" || f.EvictSeed != nil
	for _, flag := range []struct {
		names          string
		given, applies bool
		needs          string
	}{
		{"start and --evict-recent", f.EvictStart != nil || f.EvictRecent != nil, c.Policy != nil, "--evict"},
		{"max and --evict-rotate", budgetGiven, c.Budgeted(), "--evict with a policy that has a budget"},
		{"queries, --evict-pool and --evict-history", scoringGiven, scores, "--evict with a policy that scores"},
		{"spare, --evict-anchor and --evict-seed", crushGiven, crushes, "--evict kvcrush"},
	} {
		if flag.given && !flag.applies {
			return c, fmt.Errorf("--evict-%s need %s", flag.names, flag.needs)
		}
	}
	switch {
	case f.EvictMass != nil && !hasMass:
		return c, errors.New("--evict-mass needs --evict rkv or adaptive-rkv")
	case f.EvictQueries != nil && *f.EvictQueries < 0:
		return c, fmt.Errorf("--evict-queries is %d, but cannot be negative", *f.EvictQueries)
	case f.EvictQueries != nil:
		c.Scoring.Queries = cmp.Or(*f.EvictQueries, eviction.AllQueries)
	}
	override(&c.Start, f.EvictStart)
	override(&c.Recent, f.EvictRecent)
	override(&c.Spare, f.EvictSpare)
	c.Max = cmp.Or(int(f.EvictMax), c.Max)
	c.Rotate = f.EvictRotate
	c.Scoring.Pool = cmp.Or(int(f.EvictPool), c.Scoring.Pool)
	c.Scoring.History = cmp.Or(int(f.EvictHistory), c.Scoring.History)
	return c, nil
}

func (f *lossyFlags) prefill(blockSize int) (p eviction.Prefill, err error) {
	if f.SparsePrefill != "" {
		p, err = eviction.PrefillPreset(f.SparsePrefill, blockSize)
	} else if f.SparseThreshold != nil ||
		cmp.Or(f.SparseTail, f.SparseStart, f.SparseRecent, f.SparseBlock, f.SparseStride) != nil {
		err = errors.New("the other --sparse flags need --sparse-prefill")
	}
	override(&p.Tail, f.SparseTail)
	override(&p.Start, f.SparseStart)
	override(&p.Recent, f.SparseRecent)
	override(&p.Threshold, f.SparseThreshold)
	override(&p.Block, f.SparseBlock)
	override(&p.Stride, f.SparseStride)
	return p, err
}
