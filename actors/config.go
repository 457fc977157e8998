package actors

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/dustin/go-humanize"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/messages"
)

// DefaultBlockSize is the tokens in a block unless a Config says otherwise.
const DefaultBlockSize = 32

const defaultCacheDirSize = 8 << 30

// Config describes a runtime. Layers is required, and Memory or Blocks.
type Config struct {
	Layers []messages.Layer
	// Memory is the budget for all blocks, in bytes. It is touched on demand, and Runtime.SetBudget changes it.
	Memory int64
	// Blocks gives the budget instead as a number of blocks of every group with keys
	// and values, and MaxStateBlocks, or else two, of every state group.
	Blocks int
	// MaxStateBlocks caps each state group's blocks, checkpoints included. A sequence
	// takes one, and a second during a step. With 0 only the budget limits them.
	MaxStateBlocks int
	// CheckpointInterval is the tokens between checkpoints of state and windows. With
	// 0 they are so far apart that they take no more than the keys and values between.
	CheckpointInterval int

	BlockSize     int      // tokens per block, a power of two from 4 to 256; 0 means 32
	Type          asm.Type // of stored keys and values
	Kernels       asm.Tier
	NoPrefixCache bool
	// KeepWindows keeps the blocks behind windows too, so that a sequence can be
	// rolled back to any depth.
	KeepWindows bool

	// Eviction and SparsePrefill are lossy: they change answers.
	Eviction      eviction.Config
	SparsePrefill eviction.Prefill

	// CacheDir is a folder in which prefixes are saved, for this process and later
	// ones. It needs an Identity.
	CacheDir     string
	CacheDirSize int64 // in bytes; 0 means 8 GiB
	// Identity names the weights and all else that keys and values depend on. If it is set, a
	// sequence that is restored under another never enters the prefix cache.
	Identity string

	// Sources is the runtime of the sequences that Input.Source names, such as an encoder's.
	// With nil they are this runtime's own.
	Sources *Runtime

	// Workers is the number of attention actors; 0 means GOMAXPROCS.
	Workers int
	// SharedWorkers are used instead of the runtime's own, and outlive it. Workers
	// must then be 0 or their number.
	SharedWorkers *Workers

	// System hosts the actors. With nil the runtime has a system of its own.
	System *actor.ActorSystem
	// Logger hears of faults that fail no call, as in CacheDir, and from the runtime's own system.
	// With nil nothing is logged.
	Logger *slog.Logger
}

// String describes the configuration in a line. That of Runtime.Config has no defaults left.
func (c Config) String() string {
	text := fmt.Sprintf("%d layers, a budget of %s, blocks of %d tokens in %s, checkpoints every %d tokens",
		len(c.Layers), size(c.Memory), c.BlockSize, c.Type, c.CheckpointInterval)
	if c.MaxStateBlocks > 0 {
		text += fmt.Sprintf(", at most %d state blocks", c.MaxStateBlocks)
	}
	text += fmt.Sprintf(", %d workers, %s kernels", c.Workers, c.Kernels)
	if c.SharedWorkers != nil {
		text += ", workers shared"
	}
	if c.NoPrefixCache {
		text += ", no prefix cache"
	}
	if c.KeepWindows {
		text += ", windows kept"
	}
	if c.Eviction.Policy != nil {
		text += ", " + c.Eviction.String()
	}
	if c.SparsePrefill.Method != "" {
		text += fmt.Sprintf(", %s prefill", c.SparsePrefill.Method)
	}
	if c.CacheDir != "" {
		text += fmt.Sprintf(", up to %s saved in %q", size(c.CacheDirSize), c.CacheDir)
	}
	return text
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// resolve checks the configuration, fills in its defaults, and returns its plan.
func (c *Config) resolve() (*layout.Plan, error) {
	if err := cmp.Or(c.checkCounts(), c.checkWorkers(), c.checkCacheDir()); err != nil {
		return nil, err
	}
	plan, err := layout.Arrange(layout.Plan{
		BlockSize: cmp.Or(c.BlockSize, DefaultBlockSize), Type: c.Type, PrefixCache: !c.NoPrefixCache,
		KeepWindows: c.KeepWindows, Interval: c.CheckpointInterval, Eviction: c.Eviction, Prefill: c.SparsePrefill,
		MaxStateBlocks: cmp.Or(c.MaxStateBlocks, layout.Unbounded),
	}, c.Layers)
	if err != nil {
		return nil, err
	}

	c.BlockSize, c.CheckpointInterval = plan.BlockSize, plan.Interval
	if c.CacheDir != "" {
		c.CacheDirSize = cmp.Or(c.CacheDirSize, defaultCacheDirSize)
	}
	if c.Blocks > 0 { // In floats, as the product could overflow.
		kv := float64(c.Blocks) * float64(plan.KVBytes())
		state := float64(max(c.MaxStateBlocks, 2)) * float64(plan.StateBytes())
		c.Memory, c.Blocks = int64(min(kv+state, 1<<62)), 0
	}
	return plan, checkBudget(plan, c.Memory)
}

func (c *Config) checkCounts() error {
	lowest := min(c.Blocks, c.MaxStateBlocks, c.CheckpointInterval)
	highest := max(c.Blocks, c.MaxStateBlocks, c.CheckpointInterval)
	switch {
	case lowest < 0 || highest > layout.Unbounded || c.MaxStateBlocks == 1:
		return fmt.Errorf("the blocks (%d), their cap for state (%d) and the checkpoint interval (%d) "+
			"must be 0 to %d, and a step needs 2 state blocks",
			c.Blocks, c.MaxStateBlocks, c.CheckpointInterval, layout.Unbounded)
	case c.Blocks > 0 && c.Memory != 0:
		return fmt.Errorf("the budget is given both as %d bytes and as %d blocks", c.Memory, c.Blocks)
	}
	return nil
}

func (c *Config) checkWorkers() error {
	if shared := c.SharedWorkers; shared != nil && c.Workers != 0 && c.Workers != len(shared.pool.All) {
		return fmt.Errorf("%d workers are asked for, but the shared ones are %d", c.Workers, len(shared.pool.All))
	}
	return checkWorkerCount(c.Workers)
}

func (c *Config) checkCacheDir() error {
	switch {
	case c.CacheDir == "":
		return nil
	case c.NoPrefixCache:
		return errors.New("a cache folder needs the prefix cache")
	case c.Identity == "":
		return errors.New("a cache folder needs an Identity, so that models are kept apart")
	case c.CacheDirSize < 0:
		return fmt.Errorf("the cache folder's size is %d, but cannot be negative", c.CacheDirSize)
	}
	return nil
}

func checkBudget(plan *layout.Plan, bytes int64) error {
	if least := plan.Bytes(1); bytes < least {
		return fmt.Errorf("a budget of %d bytes is too small: the first %d tokens need %d",
			bytes, plan.BlockSize, least)
	}
	if limit := vmem.Limit(); bytes > limit {
		return fmt.Errorf("a budget of %s is beyond the %s of memory that the machine or container has",
			size(bytes), size(limit))
	}
	return nil
}
