package offload

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/reclaim"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/internal/store/archive"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Save writes a sequence as it is now.
func Save(ctx context.Context, rt *core.Runtime, sequence *private.Holder, w io.Writer, identity string) error {
	if w == nil {
		return errors.New("there is no writer to save to")
	}
	snapshot, err := private.Ask[private.Snapshot](ctx, sequence.Actor, &private.TakeSnapshot{Range: messages.All()})
	if err != nil {
		return err
	}
	defer snapshot.Holder.EndLease(rt.Pool)

	header := archive.NewHeader(identity, rt.Plan)
	header.Sequence = archive.DescribeSequence(snapshot, rt.Plan)
	header.Sequence.Kernels = rt.Kernels.Tier().String()
	file, err := archive.Write(w, &header)
	if err != nil {
		return err
	}
	var buffer []byte
	return eachBlock(ctx, rt.Plan, &snapshot.Content, func(group, logical int, block []byte) error {
		pieces := slices.Collect(runs.Within(snapshot.Runs, logical*rt.Plan.BlockSize, (logical+1)*rt.Plan.BlockSize))
		buffer, err = copyOut(rt, buffer, group, block, pieces)
		if err != nil {
			return err
		}
		return file.WriteBlock(buffer)
	})
}

// eachBlock visits the blocks in the order in which they are saved.
func eachBlock(
	ctx context.Context, plan *layout.Plan, c *private.Content, visit func(group, logical int, block []byte) error,
) error {
	for logical := range plan.Blocks(len(c.Tokens)) {
		for g, table := range c.Tables {
			if err := ctx.Err(); err != nil {
				return err
			}
			if table.IDs[logical] == private.NoBlock {
				continue
			}
			if err := visit(g, logical, table.Memory[logical]); err != nil {
				return err
			}
		}
	}
	for i, block := range c.State.Memory {
		if err := visit(len(c.Tables)+i, 0, block); err != nil {
			return err
		}
	}
	return nil
}

// Restore reads a saved sequence into the pool, and returns it under a holder that the caller must make a
// sequence of. The prefix cache gets it only with mayShare, and if the runtime's own kernels have computed it.
func Restore(
	ctx context.Context, rt *core.Runtime, r io.Reader, identity string, mayShare bool,
) (_ *private.Snapshot, err error) {
	if r == nil {
		return nil, errors.New("there is no reader to restore from")
	}
	file, err := archive.Read(r, new(archive.NewHeader(identity, rt.Plan)))
	if err != nil {
		return nil, err
	}
	saved, err := file.Header.Sequence.Snapshot(rt.Plan)
	if err != nil {
		return nil, err
	}
	if tier := file.Header.Sequence.Kernels; !mayShare || tier != "" && tier != rt.Kernels.Tier().String() {
		saved.Unedited = 0
	}

	saved.Holder = private.NewHolder()
	restored := false
	defer func() { // Also if the reader panics.
		if !restored {
			saved.Holder.EndLease(rt.Pool)
		}
	}()
	openAccount := &private.Match{Holder: saved.Holder, Prompt: saved.Prompt} // Without tokens it matches nothing.
	if _, err := private.Ask[private.Matched](ctx, rt.Pool, openAccount); err != nil {
		return nil, err
	}
	in := &incoming{rt: rt, holder: saved.Holder, tables: saved.Tables}
	if err := reclaim.WithRoom(ctx, rt, func() error { return in.allocate(len(saved.Runs) > 0) }); err != nil {
		return nil, err
	}
	saved.State = in.state
	if err := readBlocks(ctx, rt, file, &saved.Content); err != nil {
		return nil, err
	}

	if saved.Prompt.Remaining > 0 {
		in.publish(saved.Tokens[:saved.Unedited])
	} else {
		in.publish(saved.Tokens[:saved.Unedited], len(saved.Tokens))
	}
	if saved.Unedited == len(saved.Tokens) {
		in.publishState(saved.Tokens)
	}
	restored = true
	return saved, nil
}

func readBlocks(ctx context.Context, rt *core.Runtime, file *archive.Reader, c *private.Content) error {
	rotatedBy := file.Header.Sequence.RotatedBy(c, rt.Plan)
	var buffer []byte // The reader may take its time, so it never gets block memory.
	return eachBlock(ctx, rt.Plan, c, func(group, logical int, block []byte) error {
		buffer = slices.Grow(buffer[:0], len(block))[:len(block)]
		if err := file.ReadBlock(buffer); err != nil {
			return err
		}
		if rotatedBy != nil && group < len(c.Tables) {
			rotateKeys(rt, buffer, group, rotatedBy(group, logical))
		}
		return rt.WithMemory(func() error {
			copy(block, buffer)
			return nil
		})
	})
}

// rotateKeys moves all keys in a block up by some positions. It migrates files that store them moved down.
func rotateKeys(rt *core.Runtime, block []byte, group, positions int) {
	for _, layer := range rt.Plan.Groups[group].Layers {
		l := &rt.Plan.Layers[layer]
		if positions == 0 || len(l.RoPE.Frequencies) == 0 {
			continue
		}
		var cos, sin []float32
		for _, frequency := range l.RoPE.Frequencies {
			s, c := math.Sincos(float64(positions) * frequency)
			cos, sin = append(cos, float32(c)), append(sin, float32(s))
		}
		for head := l.Offset; head < l.Offset+l.BlockBytes(); head += l.Bytes() {
			for slot := range l.BlockSize {
				rt.Kernels.RotateKey(&l.Layout, block[head:], slot, cos, sin, l.RoPE.Interleaved)
			}
		}
	}
}
