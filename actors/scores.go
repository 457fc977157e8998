package actors

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// Scores returns the attention that an input's tokens got in a layer that the step
// has attended, from the queries that Input.Scored or the eviction policy names.
func (s *Step) Scores(layer, input int) (messages.Scores, error) {
	defer runtime.KeepAlive(s)
	scores, err := s.step.scoresOf(&messages.GetScores{Layer: layer, Input: input})
	return orZero(scores), err
}

// Diversity measures some of an input's keys in a layer that the step has attended,
// as messages.GetDiversity describes.
func (s *Step) Diversity(layer, input, start, size int) ([][]float32, error) {
	defer runtime.KeepAlive(s)
	diversity, err := s.step.diversityOf(&messages.GetDiversity{Layer: layer, Input: input, Start: start, Size: size})
	return orZero(diversity).Rows, err
}

// makeScores sets aside memory for each layer in which a member is scored.
func (s *step) makeScores(m *member, input int) {
	queries := max(m.view.Scored, min(m.Scored, len(m.Tokens)))
	for g, group := range s.rt.plan.Groups {
		if seen := &s.tables[g][input]; m.Scored > 0 || queries > 0 && group.Lossy {
			if m.scores == nil {
				m.scores = make([][]float32, len(s.rt.layers))
			}
			seen.Scored = queries
			for _, layer := range group.Layers {
				m.scores[layer] = make([]float32, seen.Past+seen.New)
			}
		}
	}
}

// tally returns each group's scores for the eviction policy. Those of a step that
// is committed in part have come from queries that never were, and are dropped.
func (s *step) tally(m *member, kept int) (byGroup [][]float32) {
	if m.view.Scored == 0 || kept < len(m.Tokens) {
		return nil
	}
	byGroup = make([][]float32, len(s.tables))
	for g := range s.rt.plan.Evicting() {
		layers := s.rt.plan.Groups[g].Layers
		byGroup[g] = m.scores[layers[0]]
		for _, layer := range layers[1:] {
			s.rt.kernels.Add(byGroup[g], m.scores[layer])
		}
	}
	return byGroup
}

// attended returns what an input saw in a layer.
func (s *step) attended(layer, input int) (attention.Sequence, error) {
	switch err := s.checkLayer(layer, false); {
	case err != nil:
		return attention.Sequence{}, err
	case input < 0 || input >= len(s.members):
		return attention.Sequence{}, fmt.Errorf("there is no input %d: the batch has %d", input, len(s.members))
	case !s.written[layer]:
		return attention.Sequence{}, fmt.Errorf("layer %d has not been attended in this step", layer)
	}
	return s.tables[s.rt.layers[layer].group][input], nil
}

func (s *step) scoresOf(m *messages.GetScores) (*messages.Scores, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	seen, err := s.attended(m.Layer, m.Input)
	if err != nil {
		return nil, err
	} else if seen.Scored == 0 {
		return nil, fmt.Errorf("input %d has no scored queries in layer %d", m.Input, m.Layer)
	}
	scores, member, blockSize := &messages.Scores{}, &s.members[m.Input], s.rt.plan.BlockSize
	var places []int // if rotation has closed up the positions that attention went by
	if s.rt.plan.Eviction.Rotate && member.view.Seen != nil {
		places = member.view.Seen[s.rt.layers[m.Layer].group]
	}
	for _, run := range seen.Runs {
		for index := run.Index; index < run.Index+run.Count; index++ {
			position := run.Position + index - run.Index
			if places != nil {
				position = places[index/blockSize]*blockSize + index%blockSize
			}
			if seen.Blocks[index/blockSize] != nil {
				scores.Positions, scores.Weights = append(scores.Positions, position), append(scores.Weights, member.scores[m.Layer][index])
			}
		}
	}
	return scores, nil
}

func (s *step) diversityOf(m *messages.GetDiversity) (*messages.Diversity, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	seen, err := s.attended(m.Layer, m.Input)
	if err != nil {
		return nil, err
	}
	blockSize := s.rt.plan.BlockSize
	if m.Start < 0 || m.Size < 1 || m.Size > seen.Past+seen.New-m.Start || m.Start%blockSize+m.Size%blockSize != 0 {
		return nil, fmt.Errorf("a zone of %d slots from %d on is not whole blocks of %d among the %d held", m.Size, m.Start, blockSize, seen.Past+seen.New)
	}
	if slices.ContainsFunc(seen.Blocks[m.Start/blockSize:][:m.Size/blockSize], func(block []byte) bool { return block == nil }) {
		return nil, fmt.Errorf("a zone of %d slots from %d on has keys that the window of layer %d has let go", m.Size, m.Start, m.Layer)
	}
	out := make([]float32, m.Size/blockSize*m.Size)
	if err := s.measure(m.Layer, seen, attention.Zone{Start: m.Start, Size: m.Size, Out: out}); err != nil {
		return nil, fmt.Errorf("layer %d: %w", m.Layer, err)
	}
	return &messages.Diversity{Rows: slices.Collect(slices.Chunk(out, m.Size))}, nil
}

// measure fills in the diversity of a zone of one layer.
func (s *step) measure(layer int, keys attention.Sequence, zone attention.Zone) error {
	keys.Scores, zone.Block = nil, s.rt.plan.BlockSize
	call := s.rt.layers[layer].Call
	call.Sequences = []attention.Sequence{keys}
	return s.rt.touch(func() error { return s.borrowOperator().Diversity(&call, zone, s.crew) })
}
