package reclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/internal/step"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// evictToBudget keeps a sequence to its budget.
func evictToBudget(ctx context.Context, rt *core.Runtime, sequence *private.Holder) ([]messages.Loss, error) {
	return evict(ctx, rt, []*private.Holder{sequence}, (*round).chooseByLayer)
}

// evictForShortage makes up for a shortage with the blocks of sequences that are not in a step, those of
// the batch last. If that cannot be done, nobody loses any, and it returns the shortage.
func evictForShortage(
	ctx context.Context, rt *core.Runtime, shortage *messages.ShortageError, batch []step.Input,
) ([]messages.Loss, error) {
	if c := rt.Plan.Eviction; c.Policy == nil || c.Budgeted() || shortage.Group != "" {
		return nil, shortage
	}
	var logicalBlockBytes int64
	for g := range rt.Plan.Evicting() {
		logicalBlockBytes += int64(rt.Plan.Groups[g].BlockBytes)
	}
	blocks := int((shortage.Need-shortage.Available-1)/logicalBlockBytes + 1)

	rt.AllSequences.Lock()
	defer rt.AllSequences.Unlock()
	losses, err := evict(ctx, rt, rt.Sequences(), func(r *round) error { return r.chooseAmongAll(blocks, batch) })
	if len(losses) == 0 {
		return nil, cmp.Or(err, error(shortage))
	}
	return losses, nil
}

// round is one decision of the policy, over sequences that are locked.
type round struct {
	rt       *core.Runtime
	executor *executor.Executor
	locked   []*lockedSequence
	refusal  error // of the first sequence that could not be locked
}

// evict locks those of the sequences that are free, has choose name their victims, and unlocks them.
func evict(
	ctx context.Context, rt *core.Runtime, sequences []*private.Holder, choose func(*round) error,
) (losses []messages.Loss, err error) {
	r := &round{rt: rt, executor: rt.NewExecutor(ctx, executor.CallerWorks)}
	r.lock(sequences)
	decided := false
	defer func() { // Also if the policy ends the goroutine.
		if value := recover(); value != nil {
			err = &messages.PanicError{Value: value, Stack: debug.Stack()}
		}
		r.executor.Close()
		losses = r.unlock(decided)
		if err != nil {
			err = fmt.Errorf("eviction: %w", err)
		}
	}()
	err = choose(r)
	decided = err == nil
	return nil, err
}

// lock passes over the sequences that are busy, exempt or closed.
func (r *round) lock(sequences []*private.Holder) {
	var leased []*private.Holder
	for _, sequence := range sequences {
		if alive := sequence.Lease(); alive {
			leased = append(leased, sequence)
		}
	}
	answers, refusal := private.AskAll[private.Candidates](leased, &private.ListCandidates{})
	r.refusal = refusal
	for i, candidates := range answers {
		if candidates == nil {
			leased[i].EndLease(r.rt.Pool)
			continue
		}
		victims := make([][]int, len(r.rt.Plan.Groups))
		r.locked = append(r.locked, &lockedSequence{holder: leased[i], Candidates: candidates, victims: victims})
	}
}

func (r *round) unlock(decided bool) (losses []messages.Loss) {
	pending := make([]private.Pending, len(r.locked))
	for i, s := range r.locked {
		if !decided {
			s.victims = nil
		}
		pending[i] = s.holder.Actor.Send(&private.Evict{Victims: s.victims})
	}
	for i, s := range r.locked {
		// A sequence that has been closed meanwhile has lost the blocks all the same.
		_, _ = private.Await[messages.Done](pending[i])
		s.holder.EndLease(r.rt.Pool)
		if loss := s.loss(r.rt.Plan.BlockSize); loss.Tokens > 0 {
			losses = append(losses, loss)
		}
	}
	return losses
}

// chooseByLayer asks the policy for each layer of the only sequence.
func (r *round) chooseByLayer() error {
	if len(r.locked) == 0 {
		return r.refusal
	}
	plan, counts := r.rt.Plan, map[int]bool{}
	for g := range plan.Evicting() {
		c := r.candidatesOf(r.locked[0], []int{g})
		count, spare := c.fullBlocks-plan.Eviction.Max/plan.BlockSize, plan.Eviction.Spare
		if count <= 0 {
			continue
		}
		c.Layer = plan.Groups[g].Layers[0]
		victims, err := r.ask([]*candidates{c}, count, spare)
		if err != nil {
			return err
		}
		if len(victims) < count-spare {
			return fmt.Errorf("the policy named %d blocks of layer %d, but %d must go and %d may be spared",
				len(victims), c.Layer, count, spare)
		}
		c.lose(victims)
		counts[len(victims)] = true
	}
	if plan.Eviction.Rotate && len(counts) > 1 {
		return errors.New("the policy named more blocks of one layer than of another, which rotation cannot follow")
	}
	return nil
}

// chooseAmongAll asks the policy until a count of logical blocks is given up, in all groups alike.
func (r *round) chooseAmongAll(count int, batch []step.Input) error {
	var others, requesters []*candidates
	groups, offered := slices.Collect(r.rt.Plan.Evicting()), 0
	for _, s := range r.locked {
		c := r.candidatesOf(s, groups)
		offered += len(c.Blocks)
		if slices.ContainsFunc(batch, func(in step.Input) bool { return in.Sequence == s.holder }) {
			requesters = append(requesters, c)
		} else {
			others = append(others, c)
		}
	}
	if offered < count {
		return nil
	}
	for _, all := range [][]*candidates{others, requesters} {
		taken, err := r.takeFrom(all, count)
		if err != nil {
			return err
		}
		count -= taken
	}
	if count > 0 { // The policy has declined, so the losses would be in vain.
		for _, s := range r.locked {
			s.victims = nil
		}
	}
	return nil
}

// takeFrom asks the policy again and again for up to count blocks, and returns how many it has named.
func (r *round) takeFrom(all []*candidates, count int) (taken int, err error) {
	for taken < count {
		all = slices.DeleteFunc(all, func(c *candidates) bool { return len(c.Blocks) == 0 })
		victims, err := r.ask(all, count-taken, 0)
		if err != nil || len(victims) == 0 {
			return taken, err
		}
		for i, c := range all {
			c.lose(slices.DeleteFunc(slices.Clone(victims), func(v eviction.Victim) bool { return v.Zone != i }))
		}
		taken += len(victims)
	}
	return taken, nil
}

// ask returns the policy's victims, checked.
func (r *round) ask(all []*candidates, count, spare int) ([]eviction.Victim, error) {
	if len(all) == 0 {
		return nil, nil
	}
	choice := eviction.Choice{Count: count, Spare: spare}
	for _, c := range all {
		choice.Zones = append(choice.Zones, c.Zone)
	}
	victims, named := r.rt.Plan.Eviction.Policy.Victims(choice), map[eviction.Victim]bool{}
	for _, v := range victims {
		if v.Zone < 0 || v.Zone >= len(all) ||
			v.Block < 0 || v.Block >= len(all[v.Zone].Blocks) || named[v] {
			return nil, fmt.Errorf("the policy named block %d of zone %d, which does not exist "+
				"or was named already",
				v.Block, v.Zone)
		}
		named[v] = true
	}
	if len(victims) > count {
		return nil, fmt.Errorf("the policy named %d blocks, but only %d were asked for", len(victims), count)
	}
	return victims, r.executor.Check()
}
