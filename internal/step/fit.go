package step

import (
	"fmt"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Fit says whether Begin would find memory for a batch, and takes none. The batch has passed Check.
func Fit(rt *core.Runtime, batch []Input) (*messages.Fit, error) {
	pending := make([]private.Pending, len(batch))
	for i := range batch {
		pending[i] = batch[i].Sequence.Actor.Send(&private.Measure{Prepare: *batch[i].request()})
	}
	var request private.CheckFit
	for i := range batch {
		measured, err := private.Await[private.Measured](pending[i])
		if err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
		if measured.Needs != nil {
			request.Holders = append(request.Holders, batch[i].Sequence)
			request.Needs = append(request.Needs, measured.Needs)
		}
	}
	return checkFit(rt, &request)
}

func checkFit(rt *core.Runtime, request *private.CheckFit) (*messages.Fit, error) {
	rt.WriteBackCopy.Lock()
	defer rt.WriteBackCopy.Unlock()
	return private.Await[messages.Fit](rt.Pool.Send(request))
}

// Room returns the most tokens that one step could append to a sequence, or with nil to an empty one.
// Only the first token can need a copy or state, so the rest follows from the size of a block.
func Room(rt *core.Runtime, sequence *private.Holder) (int, error) {
	first, err := measureOneToken(rt.Plan, sequence)
	if err != nil {
		return 0, err
	}
	var request private.CheckFit
	if first.Needs != nil {
		request.Holders, request.Needs = []*private.Holder{sequence}, [][]private.Need{first.Needs}
	}
	fit, err := checkFit(rt, &request)
	if err != nil || !fit.Fits {
		return 0, err
	}
	further := int64(layout.Unbounded)
	if rt.Plan.KVBytes() > 0 {
		further = int64(first.FreeSlots) + (fit.Available-fit.Need)/rt.Plan.KVBytes()*int64(rt.Plan.BlockSize)
	}
	return 1 + int(min(further, layout.Unbounded-1, int64(attention.MaxPosition+1-first.NextPosition))), nil
}

func measureOneToken(plan *layout.Plan, sequence *private.Holder) (*private.Measured, error) {
	if sequence != nil {
		oneToken := &private.Measure{Prepare: private.Prepare{Tokens: 1}}
		return private.Await[private.Measured](sequence.Actor.Send(oneToken))
	}
	empty := &private.Measured{FreeSlots: plan.BlockSize - 1, NextPosition: 1}
	for range plan.All() {
		empty.Needs = append(empty.Needs, private.Need{Blocks: 1})
	}
	return empty, nil
}
