package attention

import "github.com/quire/quire/asm"

// visit is some rows of a worker's scratch in one segment of a bundle's KV head.
type visit struct {
	*bundle
	first, count int // rows
	segment      int
}

// keys returns the indices that the bundle sees in the segment, holes included.
func (v visit) keys() span {
	return span{v.seen, v.index + v.tokens}.clamp(span{v.segment * asm.Segment, (v.segment + 1) * asm.Segment})
}

// own returns the segments that a task takes of a bundle, but for those of its cohort.
func (t *task) own(b *bundle) span {
	if b.parked != whole {
		return span{t.from, t.to}
	}
	from, to := b.segments()
	return span{max(from, t.shared), to}
}

// together returns how many of the next bundles share a route: a cohort, or the
// KV heads of a few tokens.
func (t *task) together(bundles []bundle) int {
	n := 1
	for ; n < len(bundles); n++ {
		sameTokens := bundles[n].stretch == bundles[0].stretch
		if t.shared == 0 && (!sameTokens || (n+1)*bundles[0].rows() > bundleRows) {
			break
		}
	}
	return n
}

// route appends the visits of bundles that go together. The KV heads of a sequence
// take each segment in turn, as they are neighbours in its blocks: that makes few
// long streams of memory out of many short ones.
func (t *task) route(visits []visit, bundles []bundle, rows int) []visit {
	for segment := range t.shared {
		visits = append(visits, visit{&bundles[0], 0, rows, segment})
	}
	for row := 0; len(bundles) > 0; {
		n := len(bundles)
		if t.shared > 0 {
			n = 1
		}
		own, each := t.own(&bundles[0]), bundles[0].rows()
		for segment := own.from; segment < own.to; segment++ {
			for i := range n {
				visits = append(visits, visit{&bundles[i], row + i*each, each, segment})
			}
		}
		bundles, row = bundles[n:], row+n*each
	}
	return visits
}

func (o *Operator) attendTask(worker, i int) {
	t, s := &o.plan.tasks[i], &o.scratch[worker]
	bundles := o.plan.bundles[t.first:t.end]
	if o.plan.partials > 0 && bundles[0].parked != whole {
		o.authors[i].worker, o.authors[i].first = worker, len(s.weights.stats)
	}
	for len(bundles) > 0 {
		n, after := t.together(bundles), visit{}
		if n < len(bundles) {
			after = visit{bundle: &bundles[n], segment: t.own(&bundles[n]).from}
		}
		o.attendBundles(s, t, bundles[:n], after)
		bundles = bundles[n:]
	}
}

// attendBundles takes bundles along their route. The visit after that, if any, is prefetched.
func (o *Operator) attendBundles(s *scratch, t *task, bundles []bundle, after visit) {
	rows, own := s.load(o.kernels, o.call, bundles), t.own(&bundles[0])
	s.shifted.reset(o.unshifter, rows, o.call.KeyDim)
	segments, scored := own.to-own.from, bundles[0].partial != unscored
	var kept weights // [bundle][segment][row]
	if scored {
		kept = s.weights.push(segments * rows)
	}
	s.visits = append(t.route(s.visits[:0], bundles, rows), after)
	for i, v := range s.visits[:len(s.visits)-1] {
		var exponentials weights
		if scored {
			exponentials = kept.from(v.first*segments + (v.segment-own.from)*v.count)
		}
		o.attendVisit(s, v, s.visits[i+1], exponentials)
	}
	if bundles[0].parked != whole {
		return
	}
	for i, row := 0, 0; i < len(bundles); i, row = i+1, row+bundles[i].rows() {
		total := s.total.slice(row, bundles[i].rows())
		o.finish(&bundles[i], total)
		if scored {
			o.fillShare(s, &bundles[i], total.stats, own, kept.from(row*segments))
		}
	}
	s.weights.pop(len(kept.stats))
}

// attendVisit goes a tile at a time, and merges into the totals unless the bundle is split.
func (o *Operator) attendVisit(s *scratch, v, next visit, kept weights) {
	c, k := o.call, o.kernels
	s.enter(c, v.bundle, v.segment)
	if len(s.filled) == 0 && v.parked == whole && v.partial == unscored {
		return
	}
	head := c.head(v.sequence, v.kvHead)
	if next.bundle != nil {
		coming, keys := c.head(next.sequence, next.kvHead), next.keys()
		s.lookahead.Aim(&coming, keys.from, keys.to, ceilDiv(v.count, asm.TileRows))
		head.Ahead = &s.lookahead
	}
	firstSegment, _ := v.segments()
	for done := 0; done < v.count; done += asm.TileRows {
		n := min(asm.TileRows, v.count-done)
		part, scores := s.part.slice(0, n), s.scores
		if v.parked != whole {
			part = o.parked.slice(v.parked+(v.segment-firstSegment)*v.count+done, n)
		}
		if v.partial != unscored {
			scores = kept.exponentials[done*asm.ScoreStride:]
		}
		seen := s.attend(k, &head, v.first+done, scores, part)
		if seen.empty() {
			part.forget()
		} else if v.parked == whole {
			s.total.slice(v.first+done, n).merge(k, part)
		}
		if v.partial != unscored {
			kept.keep(done, part.stats, seen)
		}
	}
}
