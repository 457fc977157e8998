package actors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
	"github.com/quire/quire/seqactor"
)

func layoutOf(config *Config, layers []layer, plan *kind.Plan) archive.Layout {
	layout := archive.Layout{BlockSize: plan.BlockSize, Type: config.Type.String(), KeepWindows: config.KeepWindows, ByLayer: config.Eviction.Budgeted()}
	for i, l := range layers {
		if l.tensors != nil {
			layout.Layers = append(layout.Layers, archive.Layer{Kind: stateName(config.Layers[i].State)})
			continue
		}
		layout.Layers = append(layout.Layers, archive.Layer{
			Kind: kind.Of(l.Window, l.Chunked).String(), Heads: l.Heads, KVHeads: l.KVHeads, KeyDim: l.KeyDim, ValueDim: l.ValueDim,
		})
	}
	return layout
}

// Save writes the sequence as it is now; it may go on meanwhile. Identity names
// the weights and all else that its keys and values depend on.
func (s *Sequence) Save(ctx context.Context, w io.Writer, identity string) error {
	if w == nil {
		return errors.New("there is no writer to save to")
	}
	rt := s.rt
	snapped, err := ask[private.Snapped](ctx, s, &private.Snapshot{Range: messages.All()})
	if err != nil {
		return err
	}
	defer rt.endLease(snapped.Holder)

	file, err := archive.Write(w, &archive.Header{Identity: []byte(identity), Layout: rt.layout, Sequence: archive.DescribeSequence(snapped, rt.plan)})
	if err != nil {
		return err
	}
	var buffer []byte
	return rt.eachBlock(ctx, &snapped.Content, func(group, place int, memory []byte) error {
		pieces := slices.Collect(runs.Within(snapped.Runs, place*rt.plan.BlockSize, (place+1)*rt.plan.BlockSize))
		if buffer, err = rt.copyOut(buffer, group, memory, pieces); err != nil {
			return err
		}
		return file.WriteBlock(buffer)
	})
}

// eachBlock visits the blocks in the order in which they are saved.
func (rt *Runtime) eachBlock(ctx context.Context, c *private.Content, visit func(group, place int, memory []byte) error) error {
	for place := range rt.plan.Blocks(len(c.Tokens)) {
		for g, table := range c.Tables {
			if err := ctx.Err(); err != nil {
				return err
			}
			if table.IDs[place] == private.NoBlock {
				continue
			}
			if err := visit(g, place, table.Memory[place]); err != nil {
				return err
			}
		}
	}
	for i, memory := range c.State.Memory {
		if err := visit(len(c.Tables)+i, 0, memory); err != nil {
			return err
		}
	}
	return nil
}

// copyOut copies some of a block's tokens into a buffer, and zeroes the rest:
// unused slots may still hold another tenant's.
func (rt *Runtime) copyOut(buffer []byte, group int, memory []byte, pieces []private.Run) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], len(memory))[:len(memory)]
	clear(buffer)
	return buffer, rt.touch(func() error {
		for _, layer := range rt.plan.All()[group].Layers {
			l := &rt.layers[layer]
			for _, t := range l.tensors {
				copy(t.in(buffer), t.in(memory))
			}
			for i := 0; l.tensors == nil && i < len(pieces); i++ {
				slot := pieces[i].Index % rt.plan.BlockSize
				l.copySlots(buffer, slot, memory, slot, pieces[i].Count)
			}
		}
		return nil
	})
}

// Restore opens a sequence that was saved under the same identity, by a runtime
// with the same layers, block size and type. It goes on with the same bits. It
// reads no further than the sequence's end, so several can follow each other.
func (rt *Runtime) Restore(ctx context.Context, r io.Reader, identity string) (*Sequence, error) {
	opened, err := rt.restore(ctx, r, identity, nil)
	if err != nil {
		return nil, err
	}
	return rt.handleFor(opened), nil
}

func (rt *Runtime) restore(ctx context.Context, r io.Reader, identity string, owner *actor.PID) (_ *messages.Opened, err error) {
	if r == nil {
		return nil, errors.New("there is no reader to restore from")
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot restore the sequence: %w", err)
		}
	}()
	file, err := archive.Read(r, []byte(identity), rt.layout)
	if err != nil {
		return nil, err
	}
	saved, err := file.Header.Sequence.Content(rt.plan)
	if err != nil {
		return nil, err
	}

	saved.Holder = private.NewHolder()
	defer func() {
		if err != nil {
			rt.endLease(saved.Holder)
		}
	}()
	if _, err := call[private.Matched](ctx, rt.pool, &private.Match{Holder: saved.Holder, Prompt: saved.Prompt}); err != nil {
		return nil, err
	}
	if err := rt.withRoom(ctx, true, func() error { return rt.allocate(saved.Holder, saved.Tables, &saved.State, len(saved.Runs) > 0) }); err != nil {
		return nil, err
	}
	var buffer []byte // The reader may take its time, so it never gets block memory.
	err = rt.eachBlock(ctx, &saved.Content, func(_, _ int, memory []byte) error {
		buffer = slices.Grow(buffer[:0], len(memory))[:len(memory)]
		if err := file.ReadBlock(buffer); err != nil {
			return err
		}
		return rt.touch(func() error { copy(memory, buffer); return nil })
	})
	if err != nil {
		return nil, err
	}
	rt.publish(saved.Holder, 0, saved.Tokens[:saved.Pristine], saved.Tables, len(saved.Tokens))
	if saved.Pristine == len(saved.Tokens) {
		rt.mark(saved.Holder, saved.Tokens, saved.State)
	}
	return await[messages.Opened](rt.self, rt.self.send(seqactor.Adopt(rt.plan, rt.pool.pid, owner, saved)))
}
