package attention

import "github.com/quire/quire/asm"

// visit is one pass over one segment of a bundle's KV head, by a range of rows of a worker's scratch.
type visit struct {
	*bundle
	first, count int // rows
	segment      int
}

// keys returns the indices that the bundle sees in the segment, holes included.
func (v visit) keys() interval {
	return v.seen.clamp(interval{v.segment * asm.Segment, (v.segment + 1) * asm.Segment})
}

// own returns the segments of a bundle that the task computes, leaving out a shared prefix.
func (t *task) own(b *bundle) interval {
	if b.splitRow != notSplit {
		return interval{t.from, t.to}
	}
	from, to := b.segments()
	return interval{max(from, t.shared), to}
}

// together returns how many of the next bundles are computed together: a whole shared-prefix
// group, or several KV heads of the same few tokens.
func (t *task) together(bundles []bundle) int {
	n := 1
	for ; n < len(bundles); n++ {
		sameTokens := bundles[n].tokenRange == bundles[0].tokenRange
		if t.shared == 0 && (!sameTokens || (n+1)*bundles[0].rows() > bundleRows) {
			break
		}
	}
	return n
}

// route appends the visits of bundles that are computed together, in order: the shared prefix with all rows,
// then each bundle's own segments. A sequence's KV heads finish one segment before any starts the next.
// They are neighbours in its blocks, so memory is read in a few long streams instead of many short ones.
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
	if o.plan.partials > 0 && bundles[0].splitRow != notSplit {
		o.splitWeights[i].worker, o.splitWeights[i].first = worker, len(s.weights.stats)
	}
	for len(bundles) > 0 {
		n := t.together(bundles)
		var after visit
		if n < len(bundles) {
			after = visit{bundle: &bundles[n], segment: t.own(&bundles[n]).from}
		}
		o.attendBundles(s, t, bundles[:n], after)
		bundles = bundles[n:]
	}
}

// attendBundles runs the visits of bundles that are computed together. It prefetches after, if that is set.
func (o *Operator) attendBundles(s *scratch, t *task, bundles []bundle, after visit) {
	rows := s.load(o.kernels, o.call, bundles)
	own := t.own(&bundles[0])
	s.shifted.reset(o.unshifter, rows, o.call.KeyDim)
	segments := own.to - own.from
	scored := bundles[0].partial != unscored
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
	if bundles[0].splitRow != notSplit {
		return
	}
	for i, row := 0, 0; i < len(bundles); i, row = i+1, row+bundles[i].rows() {
		total := s.total.slice(row, bundles[i].rows())
		o.finish(&bundles[i], total)
		if scored {
			o.fillPartial(s, &bundles[i], total.stats, own, kept.from(row*segments))
		}
	}
	s.weights.pop(len(kept.stats))
}

// readsWhole reports whether there is a visit, and it reads all the blocks of some keys.
func (v visit) readsWhole() bool { return v.bundle != nil && v.chosen == nil && !v.keys().empty() }

// aim returns what to prefetch during a visit to a head, or nil. That is the next visit's blocks, or for a single
// tile of rows two halves: this visit's values, and then the next one's keys.
func (s *scratch) aim(c *Call, head *asm.Head, v, next visit) *asm.Lookahead {
	l := &s.lookahead
	byHalves := v.count <= asm.TileRows && !c.Latent && v.readsWhole()
	if !byHalves && !next.readsWhole() {
		return nil
	}
	if byHalves {
		l.AimAtValues(head, v.keys().from, v.keys().to)
	}
	if next.readsWhole() {
		coming, keys := c.head(next.sequence, next.kvHead), next.keys()
		if byHalves {
			l.ThenAtKeys(&coming, keys.from, keys.to)
		} else {
			l.Aim(&coming, keys.from, keys.to, ceilDiv(v.count, asm.TileRows))
		}
	}
	return l
}

// attendVisit runs a visit band by band while it prefetches the next. It merges the results into the
// rows' totals, or for a split bundle leaves them in splitResults.
func (o *Operator) attendVisit(s *scratch, v, next visit, kept weights) {
	c, k := o.call, o.kernels
	s.enter(c, v.bundle, v.segment)
	if len(s.filled) == 0 && v.splitRow == notSplit && v.partial == unscored {
		return
	}
	head := c.head(v.sequence, v.kvHead)
	head.Ahead = s.aim(c, &head, v, next)
	if v.branches() && v.keys().to > v.sequence.Past {
		head = s.pathOf(&head, v)
	}
	head.Scratch = &s.forKernels
	firstSegment, _ := v.segments()
	for done, band := 0, c.bandRows(v.count); done < v.count; done += band {
		n := min(band, v.count-done)
		part, scores := s.part.slice(0, n), s.scores
		if v.splitRow != notSplit {
			part = o.splitResults.slice(v.splitRow+(v.segment-firstSegment)*v.count+done, n)
		}
		if v.partial != unscored {
			scores = kept.exponentials[done*asm.ScoreStride:]
		}
		s.attend(k, &head, v.keys(), v.first+done, scores, part)
		if v.splitRow == notSplit {
			s.total.slice(v.first+done, n).merge(k, part)
		}
		for i := 0; v.partial != unscored && i < len(s.tiles); i++ {
			kept.keep(done+i*asm.TileRows, s.tiles[i].out.stats, s.tiles[i].seen)
		}
	}
}

// bandRows returns how many of a visit's rows are scored before their values are weighed. One tile keeps its scores
// in the first-level cache. A latent head takes all, as its values are transposed for each band.
func (c *Call) bandRows(rows int) int {
	if c.Latent {
		return rows
	}
	return asm.TileRows
}
