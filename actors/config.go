package actors

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/dustin/go-humanize"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/messages"
)

// DefaultBlockSize is the tokens in a block unless a Config says otherwise.
const DefaultBlockSize = 32

// Config describes a runtime. Layers is required, and Memory or Blocks.
type Config struct {
	Layers []messages.Layer
	// Memory is the budget for all blocks, in bytes. It is touched on demand.
	Memory int64
	// Blocks gives the budget instead as so many blocks of every group with keys
	// and values, and MaxStateBlocks, or else two, of every state group.
	Blocks int
	// MaxStateBlocks caps each state group's blocks, checkpoints included. A running
	// sequence takes two. With 0 only the budget does.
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
	// ones. It needs an Identity: a name for the weights and all else that keys
	// and values depend on.
	CacheDir     string
	CacheDirSize int64 // in bytes; 0 means 8 GiB
	Identity     string

	// Workers is the number of attention actors; 0 means GOMAXPROCS.
	Workers int
	// SharedWorkers are used instead of the runtime's own, and outlive it. Workers
	// must then be 0 or their number.
	SharedWorkers *Workers

	// System hosts the actors. With nil the runtime has a system of its own.
	System *actor.ActorSystem
	// Logger hears of faults in CacheDir, and from the runtime's own system. With nil nothing is logged.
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

// Config returns the configuration with every default resolved. Its Memory has
// what Blocks came to.
func (rt *Runtime) Config() Config {
	c := rt.config
	c.Layers, c.Workers = slices.Clone(c.Layers), len(rt.workers.seats)
	return c
}

// checkLossy refuses the lossy features where the layers cannot have them.
func (c *Config) checkLossy(plan *kind.Plan) error {
	if err := cmp.Or(c.Eviction.Check(plan.BlockSize), c.SparsePrefill.Check(plan.BlockSize)); err != nil {
		return err
	}
	switch evicts := c.Eviction.Policy != nil; {
	case !evicts && c.SparsePrefill.Method == "":
	case !slices.ContainsFunc(c.Layers, func(l messages.Layer) bool { return l.Window == 0 && len(l.State) == 0 }):
		return errors.New("eviction and sparse prefill act on layers with full attention, and there are none")
	case c.KeepWindows:
		return errors.New("eviction and sparse prefill do not go with keeping windows, which is for exact rollback")
	case c.Eviction.Rotate && !plan.Movable:
		return errors.New("eviction cannot rotate keys: the model has learned positions, or a layer declares no RoPE")
	}
	return nil
}

// resolve settles the budget and the checkpoints, in the configuration and the plan.
func (c *Config) resolve(plan *kind.Plan) error {
	const most = 1 << 30 // blocks or tokens; it keeps bytes from overflowing
	if min(c.Blocks, c.MaxStateBlocks, c.CheckpointInterval) < 0 || max(c.Blocks, c.MaxStateBlocks, c.CheckpointInterval) > most || c.MaxStateBlocks == 1 {
		return fmt.Errorf("the blocks (%d), their cap for state (%d) and the checkpoint interval (%d) must be 0 to %d, and a sequence needs 2 state blocks",
			c.Blocks, c.MaxStateBlocks, c.CheckpointInterval, most)
	}
	// What grows with the tokens, and what it takes besides to resume.
	growing, resuming := 0.0, float64(plan.StateBytes())
	budget := float64(max(c.MaxStateBlocks, 2)) * float64(plan.StateBytes())
	for _, group := range plan.Groups {
		budget += float64(c.Blocks) * float64(group.BlockBytes)
		if reach := group.Reach(most); reach == most {
			growing += float64(group.BlockBytes)
		} else {
			resuming += float64(plan.Blocks(reach)) * float64(group.BlockBytes)
		}
	}

	if c.Blocks > 0 && c.Memory != 0 {
		return fmt.Errorf("the budget is given both as %d bytes and as %d blocks", c.Memory, c.Blocks)
	} else if c.Blocks > 0 {
		c.Memory, c.Blocks = int64(min(budget, 1<<62)), 0
	}
	if least := plan.Bytes(1); c.Memory < least {
		return fmt.Errorf("a budget of %d bytes is too small: the first %d tokens need %d", c.Memory, plan.BlockSize, least)
	} else if limit := vmem.Limit(); c.Memory > limit {
		return fmt.Errorf("a budget of %s is beyond the %s of memory that the machine or container has", size(c.Memory), size(limit))
	}

	if c.CheckpointInterval == 0 {
		c.CheckpointInterval = plan.BlockSize * int(min(max(resuming/max(growing, 1)+1, 8), 256))
	}
	if c.CacheDir != "" && c.CacheDirSize == 0 {
		c.CacheDirSize = defaultCacheDirSize
	}
	c.BlockSize, plan.Interval, plan.MaxStateBlocks = plan.BlockSize, c.CheckpointInterval, kind.Uncapped
	if c.MaxStateBlocks > 0 {
		plan.MaxStateBlocks = c.MaxStateBlocks
	}
	return nil
}
