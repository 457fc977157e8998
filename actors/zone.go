package actors

import (
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/runs"
)

// zone is the blocks that a member may lose in some groups, which hold the same places.
type zone struct {
	eviction.Zone
	member *member
	groups []int
	places []int // of the blocks
	full   int   // blocks held, without a last one that has room
}

func (s *step) zone(m *member, groups []int) *zone {
	survey, config, blockSize := m.view.Survey, s.rt.plan.Eviction, s.rt.plan.BlockSize
	held := survey.Groups[groups[0]]
	for _, g := range groups[1:] {
		for i, score := range survey.Groups[g].Scores {
			held.Scores[i] += score
		}
	}
	z := &zone{Zone: eviction.Zone{Label: survey.Label, Layer: eviction.AllLayers, Held: len(held.Places)}, member: m, groups: groups}
	z.full, _ = slices.BinarySearch(held.Places, m.view.Length/blockSize)
	for i := config.Start / blockSize; i < min(z.full-config.Recent/blockSize, z.Held-1); i++ {
		if place := held.Places[i]; survey.Shared == nil || !survey.Shared[place] {
			positions, _ := runs.At(m.view.Runs, held.Places[i:i+1], blockSize)
			from, to := i*blockSize, (i+1)*blockSize
			z.places = append(z.places, place)
			z.Blocks = append(z.Blocks, eviction.Block{Position: positions[0].From, Scores: held.Scores[from:to:to], Queries: held.Queries[from:to:to]})
		}
	}
	z.Diversity = func(blocks int) [][]float32 { return s.diversity(z, min(max(blocks, 0), len(z.places))) }
	return z
}

// lose takes victims out of the zone, and notes them for its member.
func (z *zone) lose(victims []eviction.Victim) {
	slices.SortFunc(victims, func(a, b eviction.Victim) int { return b.Block - a.Block })
	for _, v := range victims {
		m, place := z.member, z.places[v.Block]
		if m.victims == nil {
			m.victims = make([][]int, len(m.view.Tables))
		}
		for _, g := range z.groups {
			at, _ := slices.BinarySearch(m.victims[g], place)
			m.victims[g] = slices.Insert(m.victims[g], at, place)
		}
		z.places, z.Blocks, z.Held = slices.Delete(z.places, v.Block, v.Block+1), slices.Delete(z.Blocks, v.Block, v.Block+1), z.Held-1
	}
}

// diversity returns some rows of it, averaged over the zone's layers. An error fails the step.
func (s *step) diversity(z *zone, rows int) [][]float32 {
	size, layers := len(z.places)*s.rt.plan.BlockSize, 0
	mean, one := make([]float32, rows*size), make([]float32, rows*size)
	for _, g := range z.groups {
		keys := attention.Sequence{Past: size}
		keys.Blocks, keys.Runs = s.rt.gather(z.member.view.Tables[g].Memory, z.member.view.Runs, z.places)
		for _, layer := range s.rt.plan.Groups[g].Layers {
			if err := s.measure(layer, keys, attention.Zone{Size: size, Out: one}); err != nil {
				s.crew.fail(err)
			}
			s.rt.kernels.Add(mean, one)
			layers++
		}
	}
	s.rt.kernels.Scale(mean, mean, 1/float32(layers))
	return slices.Collect(slices.Chunk(mean, size))
}
