package bench

import (
	"cmp"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// setLimit probes the machine, and sets the highest rate that it allows for the work of the case's last run.
func (r *modelRig) setLimit(result *ModelResult) error {
	var bandwidths, peaks, integerPeaks [5]float64
	err := withWorkers(r.ctx, r.Options, func(step *actors.Step) error {
		result.Workers = step.Workers()
		return withMemory(512<<20, func(memory []byte) error {
			// Untouched pages would all map to the zero page. All workers touch them, since a host may
			// move an idle virtual processor beside a busy one.
			const chunk = 2 << 20
			err := step.Parallel(len(memory)/chunk, func(_, i int) { clear(memory[i*chunk:][:chunk]) })
			probes := probesFor(r.kernels.Tier())
			for i := 0; i < len(peaks) && err == nil; i++ {
				bandwidths[i], err = probes.bandwidth(step, memory)
				if err == nil {
					peaks[i], err = probes.floats.peak(step)
				}
				if err == nil {
					integerPeaks[i], err = probes.integers.peak(step)
				}
			}
			return err
		})
	})
	bandwidth := slices.Max(bandwidths[:])
	peak, integerPeak := slices.Max(peaks[:]), slices.Max(integerPeaks[:])
	cache := cacheWork(r.model.Layers, r.Type, result.ModelCase)
	arithmetic := float64(r.work.Flops-r.work.IntegerOps+cache.Flops)/peak + float64(r.work.IntegerOps)/integerPeak
	seconds := max(float64(r.work.Bytes+cache.Bytes)/bandwidth, arithmetic)
	result.Limit = float64(result.Tokens*result.Sequences) / seconds
	result.Bandwidth = bandwidth / 1e9
	result.Peak, result.IntegerPeak = peak/1e9, integerPeak/1e9
	return err
}

// cacheWork returns a lower bound on attention's work in a case. It counts no reads for prefill,
// and nothing for recurrent layers. Prefill may skip most rows of a layer that shares another's cache.
func cacheWork(layers []messages.Layer, typ asm.Type, c ModelCase) (work model.Work) {
	for _, l := range layers {
		if len(l.State) > 0 || l.SharesKV != nil && c.Phase != "decode" {
			continue
		}
		valueDim := cmp.Or(l.ValueDim, l.KeyDim)
		layout := asm.Layout{Type: typ, BlockSize: asm.Segment, KeyDim: l.KeyDim, ValueDim: valueDim, Latent: l.Latent}
		tokenBytes := cmp.Or(l.KVHeads, l.Heads) * layout.Bytes() / layout.BlockSize
		for own := 1; own <= c.Tokens; own++ {
			seen := min(c.Depth+own, cmp.Or(l.Window, c.Depth+own))
			work.Flops += int64(c.Sequences*seen) * int64(2*l.Heads*(layout.KeyDim+layout.ValueDim))
			distinct := c.Sequences * seen
			if c.Shared {
				distinct -= (c.Sequences - 1) * max(seen-own, 0)
			}
			if c.Phase == "decode" {
				work.Bytes += int64(distinct) * int64(tokenBytes)
			}
		}
	}
	return work
}
