package step

import (
	"errors"
	"fmt"
	"math"
	"sort"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/messages"
)

// Attend stores a layer's new keys and values, and attends; or it does one of the two.
func (s *Step) Attend(m *messages.Attend) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if m.Cross {
		return s.attendToSources(m)
	}
	if err := s.checkLayer(m.Layer, false); err != nil {
		return err
	}
	l, c := &s.rt.Plan.Layers[m.Layer], &s.call
	if l.Shares() && !s.computed[l.Owner] {
		return fmt.Errorf("layer %d shares the keys and values of layer %d, which this step has not stored yet",
			m.Layer, l.Owner)
	}
	if m.Only != nil && s.scoresLayer(l) {
		return fmt.Errorf("layer %d is scored, by the eviction policy or for Input.Scored, which needs all its rows: "+
			"it takes no Only", m.Layer)
	}

	*c = l.Call
	switch {
	case l.Shares() || s.computed[m.Layer] && len(m.Key.Data)+len(m.Value.Data) == 0:
		c.Mode = attention.AttendOnly
	case len(m.Query.Data)+len(m.Output.Data) == 0 && len(m.Key.Data) > 0:
		c.Mode = attention.StoreOnly
	}
	s.sequences = append(s.sequences[:0], s.views[l.Group]...)
	c.Sequences = s.sequences
	for i := range s.members {
		if scores := s.members[i].scores; scores != nil && c.Mode != attention.StoreOnly {
			c.Sequences[i].Scores = scores[m.Layer]
		}
		if c.Mode != attention.StoreAndAttend { // XAttention's estimate needs both queries and keys.
			c.Sequences[i].Threshold = 0
		}
	}

	err := s.runCall(s.rt, m)
	if err == nil {
		s.computed[m.Layer] = true
	} else if _, is := errors.AsType[*messages.NotFiniteError](err); is && c.Mode != attention.AttendOnly {
		s.computed[m.Layer] = false // It has overwritten what an earlier call may have stored.
	}
	return err
}

// runCall completes s.call from a request, and runs it on a runtime's blocks.
func (s *Step) runCall(rt *core.Runtime, m *messages.Attend) error {
	c := &s.call
	c.Query, c.Key, c.Value = attention.Rows(m.Query), attention.Rows(m.Key), attention.Rows(m.Value)
	c.Output = attention.Rows(m.Output)
	err := s.selectRows(m.Only)
	if err == nil {
		err = s.chooseKeys(rt, m)
	}
	if err == nil {
		err = rt.WithMemory(func() error { return s.ownOperator().Attend(c, s.executor) })
	}
	if bad, is := errors.AsType[*attention.NotFiniteError](err); is {
		row := bad.Row
		if m.Only != nil {
			row = m.Only[row]
		}
		input := sort.Search(len(s.members), func(i int) bool { return s.members[i].row > row }) - 1
		return &messages.NotFiniteError{Layer: m.Layer, Input: input, Detail: bad.Error()}
	}
	if err != nil {
		return fmt.Errorf("layer %d: %w", m.Layer, err)
	}
	return nil
}

// selectRows gives each sequence of s.call its part of some of the step's rows, unless those are nil.
func (s *Step) selectRows(rows []int) error {
	if rows == nil {
		return nil
	}
	for i, row := range rows {
		if row < 0 || row >= len(s.Positions) || i > 0 && row <= rows[i-1] {
			return fmt.Errorf("entry %d of Only is %d, but rows must rise and lie below %d", i, row, len(s.Positions))
		}
	}
	if s.queries == nil {
		s.queries = make([]int, len(s.Positions))
	}
	rest := s.queries[:len(rows)]
	copy(rest, rows)
	for i := range s.members {
		m := &s.members[i]
		n := sort.SearchInts(rest, m.row+len(m.Tokens))
		for j := range rest[:n] {
			rest[j] -= m.row
		}
		s.call.Sequences[i].Queries, rest = rest[:n], rest[n:]
	}
	return nil
}

// chooseKeys gives each sequence of s.call its part of a request's Chosen, unless that is nil.
func (s *Step) chooseKeys(rt *core.Runtime, m *messages.Attend) error {
	rows := len(s.Positions)
	if m.Only != nil {
		rows = len(m.Only)
	}
	switch {
	case m.Chosen == nil || rows == 0:
		return nil
	case rt.Plan.Eviction.Rotate:
		return fmt.Errorf("keys cannot be chosen by position: %w", messages.ErrRotated)
	case s.rt.Plan.Eviction.Scoring.Queries == eviction.AllQueries && !m.Cross:
		return errors.New("keys cannot be chosen while the eviction policy scores every query")
	case len(m.Chosen) != rows && len(m.Chosen) != rows*s.call.KVHeads:
		return fmt.Errorf("%d choices of keys for %d rows with %d KV heads", len(m.Chosen), rows, s.call.KVHeads)
	}
	rest := s.choices.convert(m.Chosen)
	for i := range s.call.Sequences {
		sequence := &s.call.Sequences[i]
		n := sequence.New
		if m.Only != nil {
			n = len(sequence.Queries)
		}
		n *= len(m.Chosen) / rows
		sequence.Chosen, rest = rest[:n], rest[n:]
	}
	return nil
}

// choices is memory for a request's Chosen as attention takes it.
type choices struct {
	entries [][]attention.Range
	ranges  []attention.Range
}

func (c *choices) convert(chosen [][]messages.Range) [][]attention.Range {
	c.entries, c.ranges = c.entries[:0], c.ranges[:0]
	for _, entry := range chosen {
		first := len(c.ranges)
		for _, r := range entry {
			if r.To < 0 {
				r.To = math.MaxInt
			}
			c.ranges = append(c.ranges, attention.Range(r))
		}
		switch {
		case entry == nil:
			c.entries = append(c.entries, nil)
		case len(entry) == 0:
			c.entries = append(c.entries, []attention.Range{})
		default:
			c.entries = append(c.entries, c.ranges[first:])
		}
	}
	return c.entries
}

// ownOperator returns an operator that is the step's until it ends.
func (s *Step) ownOperator() *attention.Operator {
	if s.operator == nil {
		s.operator = s.rt.GetOperator()
	}
	return s.operator
}
