package actors

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// An eviction is a step without tokens. The sequences show what they hold and wait,
// the policy chooses on the caller's goroutine, and each gives its own blocks up.

// trim keeps a sequence to its budget, if its last commit has left it beyond that.
func (rt *Runtime) trim(ctx context.Context, sequence *Sequence, helping bool) ([]messages.Loss, error) {
	if sequence.holder == nil || !sequence.holder.Overgrown.Load() {
		return nil, nil
	}
	return rt.evict(ctx, []*Sequence{sequence}, helping, (*step).chooseByLayer)
}

// relieve makes up for a shortage with the blocks of sequences that are not in a
// step, those of the batch last. If that cannot be done, nobody loses any.
func (rt *Runtime) relieve(ctx context.Context, shortage *messages.ShortageError, batch []Input, helping bool) ([]messages.Loss, error) {
	if c := rt.plan.Eviction; c.Policy == nil || c.Budgeted() || shortage.Group != "" {
		return nil, nil
	}
	var placeBytes int64
	for g := range rt.plan.Evicting() {
		placeBytes += int64(rt.plan.Groups[g].BlockBytes)
	}
	rt.sweeping.Lock()
	defer rt.sweeping.Unlock()
	return rt.evict(ctx, rt.allSequences(), helping, func(s *step) error {
		return s.chooseAmongAll(int((shortage.Need-shortage.Available-1)/placeBytes+1), batch)
	})
}

// evict surveys those of the sequences that are free, and has choose fill in their victims.
func (rt *Runtime) evict(ctx context.Context, sequences []*Sequence, helping bool, choose func(*step) error) (losses []messages.Loss, err error) {
	s := &step{rt: rt, crew: newCrew(ctx, rt, helping)}
	for _, sequence := range sequences {
		if sequence.holder.Lease() {
			s.members = append(s.members, member{Input: Input{Sequence: sequence}, leased: true, pending: sequence.actor.send(&private.Survey{})})
		}
	}
	for i := range s.members {
		m := &s.members[i]
		m.view, _ = await[private.Prepared](m.Sequence.actor, m.pending) // One that is busy, exempt or closed is passed over.
	}
	decided := false
	defer func() { // Also if the policy ends the goroutine.
		if value := recover(); value != nil {
			err = &messages.PanicError{Value: value, Stack: debug.Stack()}
		}
		for i := range s.members {
			if m := &s.members[i]; !decided {
				m.victims = nil
			} else if loss := m.loss(rt.plan.BlockSize); loss.Tokens > 0 {
				losses = append(losses, loss)
			}
		}
		if s.settle(nil); err != nil {
			err = fmt.Errorf("eviction: %w", err)
		}
	}()
	err = choose(s)
	decided = err == nil
	return nil, err
}

func (m *member) loss(blockSize int) messages.Loss {
	loss := messages.Loss{Sequence: m.Sequence.PID()}
	for _, places := range m.victims {
		positions, tokens := runs.At(m.view.Runs, places, blockSize)
		loss.Positions, loss.Tokens = append(loss.Positions, positions), max(loss.Tokens, tokens)
	}
	return loss
}

// chooseByLayer asks the policy for each layer of the only member.
func (s *step) chooseByLayer() error {
	if len(s.members) == 0 || s.members[0].view == nil {
		return nil
	}
	m, plan, counts := &s.members[0], s.rt.plan, map[int]bool{}
	m.victims = make([][]int, len(plan.Groups))
	for g := range plan.Evicting() {
		z := s.zone(m, []int{g})
		count := z.full - plan.Eviction.Max/plan.BlockSize
		if count <= 0 {
			continue
		}
		z.Layer = plan.Groups[g].Layers[0]
		victims, err := s.ask([]*zone{z}, count, plan.Eviction.Spare)
		if err != nil {
			return err
		} else if len(victims) < count-plan.Eviction.Spare {
			return fmt.Errorf("the policy named %d blocks of layer %d, but %d must go and %d may be spared", len(victims), z.Layer, count, plan.Eviction.Spare)
		}
		z.lose(victims)
		counts[len(victims)] = true
	}
	if plan.Eviction.Rotate && len(counts) > 1 {
		return errors.New("the policy named more blocks of one layer than of another, which rotation cannot follow")
	}
	return nil
}

// chooseAmongAll asks the policy until so many places are given up, in all groups alike.
func (s *step) chooseAmongAll(count int, batch []Input) error {
	var others, requesters []*zone
	groups, offered := slices.Collect(s.rt.plan.Evicting()), 0
	for i := range s.members {
		m := &s.members[i]
		if m.view == nil {
			continue
		}
		z := s.zone(m, groups)
		if offered += len(z.Blocks); slices.ContainsFunc(batch, func(in Input) bool { return in.Sequence.holder == m.Sequence.holder }) {
			requesters = append(requesters, z)
		} else {
			others = append(others, z)
		}
	}
	if offered < count {
		return nil
	}
	for _, zones := range [][]*zone{others, requesters} {
		for count > 0 {
			zones = slices.DeleteFunc(zones, func(z *zone) bool { return len(z.Blocks) == 0 })
			victims, err := s.ask(zones, count, 0)
			if err != nil {
				return err
			} else if len(victims) == 0 {
				break
			}
			for i, z := range zones {
				z.lose(slices.DeleteFunc(slices.Clone(victims), func(v eviction.Victim) bool { return v.Zone != i }))
			}
			count -= len(victims)
		}
	}
	for i := 0; count > 0 && i < len(s.members); i++ { // The policy has declined, so the losses would be in vain.
		s.members[i].victims = nil
	}
	return nil
}

// ask returns the policy's victims, checked.
func (s *step) ask(zones []*zone, count, spare int) ([]eviction.Victim, error) {
	if len(zones) == 0 {
		return nil, nil
	}
	choice := eviction.Choice{Count: count, Spare: spare}
	for _, z := range zones {
		choice.Zones = append(choice.Zones, z.Zone)
	}
	victims, named := s.rt.plan.Eviction.Policy.Victims(choice), map[eviction.Victim]bool{}
	for _, v := range victims {
		if v.Zone < 0 || v.Zone >= len(zones) || v.Block < 0 || v.Block >= len(zones[v.Zone].Blocks) || named[v] {
			return nil, fmt.Errorf("the policy named block %d of zone %d, which does not exist or was named already", v.Block, v.Zone)
		}
		named[v] = true
	}
	if len(victims) > count {
		return nil, fmt.Errorf("the policy named %d blocks, but only %d were asked for", len(victims), count)
	}
	return victims, s.crew.check()
}
