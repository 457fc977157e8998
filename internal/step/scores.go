package step

import (
	"fmt"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// allocateScores sets aside memory for each layer in which a member is scored.
func (s *Step) allocateScores(m *member, input int) {
	queries := max(m.prepared.Scored, min(m.Scored, len(m.Tokens)))
	if queries == 0 {
		return
	}
	m.scores = make([][]float32, len(s.rt.Plan.Layers))
	for g, group := range s.rt.Plan.Groups {
		if view := &s.views[g][input]; m.Scored > 0 || group.Lossy {
			view.Scored = queries
			for _, layer := range group.Layers {
				m.scores[layer] = make([]float32, view.Past+view.New)
			}
		}
	}
}

// scoresLayer reports whether a layer's queries may be scored.
func (s *Step) scoresLayer(l *layout.Layer) bool {
	byPolicy := s.rt.Plan.Eviction.Scoring.Queries != 0 && s.rt.Plan.Groups[l.Group].Lossy
	return !l.Shares() && (byPolicy || slices.ContainsFunc(s.members, func(m member) bool { return m.Scored > 0 }))
}

// scoresForPolicy returns each group's scores for the eviction policy. A step that is committed in part
// has none, as they would come from queries that never were.
func (s *Step) scoresForPolicy(m *member, kept int) (byGroup [][]float32) {
	if m.prepared.Scored == 0 || kept < len(m.Tokens) {
		return nil
	}
	byGroup = make([][]float32, len(s.views))
	for g := range s.rt.Plan.Evicting() {
		layers := s.rt.Plan.Groups[g].Layers
		byGroup[g] = m.scores[layers[0]]
		for _, layer := range layers[1:] {
			s.rt.Kernels.Add(byGroup[g], m.scores[layer])
		}
	}
	return byGroup
}

// attended returns what an input has seen in a layer, its new blocks included.
func (s *Step) attended(layer, input int) (private.View, error) {
	switch err := s.checkLayer(layer, false); {
	case err != nil:
		return private.View{}, err
	case input < 0 || input >= len(s.members):
		return private.View{}, fmt.Errorf("there is no input %d: the batch has %d", input, len(s.members))
	case !s.computed[layer]:
		return private.View{}, fmt.Errorf("layer %d has not been attended in this step", layer)
	}
	group := s.rt.Plan.Layers[layer].Group
	view := s.members[input].prepared.Views[group]
	view.Sequence = s.views[group][input]
	return view, nil
}

// Scores returns the attention that an input's tokens have had in a layer.
func (s *Step) Scores(m *messages.GetScores) (*messages.Scores, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	view, err := s.attended(m.Layer, m.Input)
	if err != nil {
		return nil, err
	}
	if l := &s.rt.Plan.Layers[m.Layer]; l.Shares() {
		return nil, fmt.Errorf("layer %d has no scores: it shares the keys and values of layer %d", m.Layer, l.Owner)
	}
	if view.Scored == 0 {
		return nil, fmt.Errorf("input %d has no scored queries in layer %d", m.Input, m.Layer)
	}
	scores, weights, blockSize := &messages.Scores{}, s.members[m.Input].scores[m.Layer], s.rt.Plan.BlockSize
	for _, run := range view.Runs {
		for index := run.Index; index < run.Index+run.Count; index++ {
			position := run.Position + index - run.Index
			if s.rt.Plan.Eviction.Rotate && view.Logical != nil { // The view's positions are closed up.
				position = view.Logical[index/blockSize]*blockSize + index%blockSize
			}
			if view.Blocks[index/blockSize] != nil {
				scores.Positions = append(scores.Positions, position)
				scores.Weights = append(scores.Weights, weights[index])
			}
		}
	}
	return scores, nil
}

// Diversity measures some of an input's keys in a layer.
func (s *Step) Diversity(m *messages.GetDiversity) (*messages.Diversity, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	view, err := s.attended(m.Layer, m.Input)
	if err != nil {
		return nil, err
	}
	blockSize, slots := s.rt.Plan.BlockSize, view.Skipped+view.Past+view.New
	if m.Start < 0 || m.Size < 1 || m.Size > slots-m.Start || m.Start%blockSize+m.Size%blockSize != 0 {
		return nil, fmt.Errorf("a range of %d slots from %d on is not whole blocks of %d among the %d held",
			m.Size, m.Start, blockSize, slots)
	}
	start, pruned := m.Start-view.Skipped, func(block []byte) bool { return block == nil }
	if start < 0 || slices.ContainsFunc(view.Blocks[start/blockSize:][:m.Size/blockSize], pruned) {
		return nil, fmt.Errorf("a range of %d slots from %d on has keys that the window of layer %d has let go",
			m.Size, m.Start, m.Layer)
	}

	call := s.rt.Plan.Layers[m.Layer].Call
	view.Scores = nil
	call.Sequences = []attention.Sequence{view.Sequence}
	keys := attention.Zone{Start: start, Size: m.Size, Block: blockSize}
	keys.Out = make([]float32, m.Size/blockSize*m.Size)
	if err := s.rt.WithMemory(func() error { return s.ownOperator().Diversity(&call, keys, s.executor) }); err != nil {
		return nil, fmt.Errorf("layer %d: %w", m.Layer, err)
	}
	return &messages.Diversity{Rows: slices.Collect(slices.Chunk(keys.Out, m.Size))}, nil
}
