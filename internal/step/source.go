package step

import (
	"fmt"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// sources is what a step's sources held at its start. Each snapshot keeps its blocks, so its sequence
// is free to go on, or to close.
type sources struct {
	snapshots map[*private.Holder]*private.Snapshot
	views     map[int][]attention.Sequence // by KV group and member, once a layer has asked
}

func (s *Step) snapshotSources() error {
	for i := range s.members {
		source := s.members[i].Source
		if source == nil || s.sources.snapshots[source] != nil {
			continue
		}
		whole := &private.TakeSnapshot{Range: messages.All()}
		snapshot, err := private.Await[private.Snapshot](source.Actor.Send(whole))
		if err != nil {
			return fmt.Errorf("the source of input %d: %w", i, err)
		}
		if s.sources.snapshots == nil {
			s.sources.snapshots = map[*private.Holder]*private.Snapshot{}
		}
		s.sources.snapshots[source] = snapshot
	}
	return nil
}

// inexact reports whether a source differs from what a cold prefill of its tokens would give.
func (s *sources) inexact(source *private.Holder) bool {
	snapshot := s.snapshots[source]
	return snapshot != nil && snapshot.Unedited < len(snapshot.Tokens)
}

func (s *Step) releaseSources() {
	for _, snapshot := range s.sources.snapshots {
		snapshot.Holder.EndLease(s.rt.Sources.Pool)
	}
	s.sources = sources{}
}

// attendToSources is Attend with Cross.
func (s *Step) attendToSources(m *messages.Attend) error {
	rt := s.rt.Sources
	switch {
	case m.Layer < 0 || m.Layer >= len(rt.Plan.Layers) || rt.Plan.Layers[m.Layer].Recurrent():
		return fmt.Errorf("the sources' runtime has no layer %d with keys and values", m.Layer)
	case rt.Plan.Eviction.Rotate:
		return fmt.Errorf("the sources' runtime cannot serve cross-attention: %w", messages.ErrRotated)
	}
	if err := s.executor.Check(); err != nil {
		return err
	}
	l := &rt.Plan.Layers[m.Layer]
	if s.sources.views == nil {
		s.sources.views = map[int][]attention.Sequence{}
	}
	if s.sources.views[l.Group] == nil {
		s.sources.views[l.Group] = s.sourceViews(l.Group)
	}
	s.sequences = append(s.sequences[:0], s.sources.views[l.Group]...)
	s.call = l.Call
	s.call.Mode, s.call.Sequences = attention.AttendOnly, s.sequences
	return s.runCall(rt, m)
}

// sourceViews returns for each member the blocks of its source that a group still has.
func (s *Step) sourceViews(group int) []attention.Sequence {
	views := make([]attention.Sequence, len(s.members))
	for i := range s.members {
		m, view := &s.members[i], &views[i]
		view.New, view.Cross = len(m.Tokens), true
		if m.Source == nil {
			continue
		}
		snapshot := s.sources.snapshots[m.Source]
		var present []int
		for logical, block := range snapshot.Tables[group].Memory {
			if block != nil {
				present, view.Blocks = append(present, logical), append(view.Blocks, block)
			}
		}
		view.Runs = runs.Gather(snapshot.Runs, present, s.rt.Sources.Plan.BlockSize, nil)
		view.Past, _ = runs.End(view.Runs)
	}
	return views
}
