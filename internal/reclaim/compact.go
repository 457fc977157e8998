package reclaim

import (
	"context"
	"errors"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// CompactAll compacts every sequence that has holes and is not in a step. It returns the tokens moved.
func CompactAll(ctx context.Context, rt *core.Runtime) (moved int, err error) {
	withHoles, err := private.Ask[private.WithHoles](ctx, rt.Pool, &private.ListHoles{})
	if err != nil {
		return 0, err
	}
	for _, sequence := range withHoles.Sequences {
		n, err := Compact(ctx, rt, sequence)
		moved += n
		if unlessPassedOver(err) != nil {
			return moved, err
		}
	}
	return moved, rt.Check(ctx)
}

// Compact moves a sequence's tokens into its holes, and returns how many it has moved.
func Compact(ctx context.Context, rt *core.Runtime, sequence *private.Holder) (moved int, err error) {
	if leased := sequence.Lease(); !leased {
		return 0, sequence.Actor.ErrClosed()
	}
	defer sequence.EndLease(rt.Pool)
	plan, err := private.Ask[private.CompactionPlan](ctx, sequence.Actor, &private.PlanCompaction{})
	if err != nil {
		return 0, err
	}

	var end private.EndCompaction
	if len(plan.Moves) > 0 {
		end, err = carryOut(ctx, rt, sequence, plan)
	}
	if _, crashed := errors.AsType[*messages.PanicError](err); crashed { // Better no sequence than one half moved.
		sequence.Actor.Root.Stop(sequence.Actor.PID)
		return 0, err
	}
	_, endErr := private.Await[messages.Done](sequence.Actor.Send(&end))
	if err != nil || endErr != nil {
		return 0, errors.Join(err, endErr)
	}
	for _, move := range plan.Moves {
		if move.From != move.To {
			moved += move.Count
		}
	}
	return moved, nil
}

// carryOut reserves copies of the blocks that cannot be written in place, and makes the moves.
func carryOut(
	ctx context.Context, rt *core.Runtime, sequence *private.Holder, plan *private.CompactionPlan,
) (end private.EndCompaction, err error) {
	request := &private.Reserve{Holders: []*private.Holder{sequence}, Needs: [][]private.Need{plan.Needs}}
	reserved, err := private.Ask[private.Reserved](ctx, rt.Pool, request)
	if err != nil {
		return end, err
	}
	end.Grants = reserved.Grants[0]
	targets := private.CloneTables(plan.Tables)
	for g := range targets {
		for i, block := range end.Grants[g].Copies.Memory {
			if block != nil {
				targets[g].Memory[plan.Needs[g].Rewrites[i].Logical] = block
			}
		}
	}

	layers := rt.Plan.Layers
	begun := make([]bool, len(layers))
	moveLayer := func(_, layer int) {
		begun[layer] = true
		if l := &layers[layer]; !l.Recurrent() {
			move(l, targets[l.Group].Memory, plan.Tables[l.Group].Memory, plan.Moves)
		}
	}
	e := rt.NewExecutor(ctx, executor.CallerWorks)
	defer e.Close()
	err = rt.WithMemory(func() error {
		// Moves in place cannot be taken back, so they are finished whatever fails the executor.
		err := e.Parallel(len(layers), moveLayer)
		for layer := range layers {
			if !begun[layer] {
				moveLayer(0, layer)
			}
		}
		end.Moved = true
		return err
	})
	return end, err
}

func move(l *layout.Layer, to, from [][]byte, moves []private.Move) {
	for _, m := range moves {
		dst, src := to[m.To/l.BlockSize], from[m.From/l.BlockSize]
		if src != nil && (&dst[0] != &src[0] || m.To%l.BlockSize != m.From%l.BlockSize) {
			l.CopySlots(dst, m.To%l.BlockSize, src, m.From%l.BlockSize, m.Count)
		}
	}
}
