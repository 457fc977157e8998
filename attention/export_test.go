package attention

// MaskedShare returns the share of the squares up to the diagonal that XAttention
// hid in the last call's first sequence.
func (o *Operator) MaskedShare() float64 {
	masked := 0
	for _, kept := range o.masks.kept[0] {
		if !kept {
			masked++
		}
	}
	return float64(masked) / float64(len(o.masks.kept[0]))
}

// SharedSegments returns the length of the prefix, in segments, of each shared-prefix task of the last call.
func (o *Operator) SharedSegments() (segments []int) {
	for _, t := range o.plan.tasks {
		if t.shared > 0 {
			segments = append(segments, t.shared)
		}
	}
	return segments
}

// Tasks returns the number of tasks in which the last call attended.
func (o *Operator) Tasks() int { return len(o.plan.tasks) }

// SplitRows returns the rows of per-segment results that the last call kept.
func (o *Operator) SplitRows() int { return o.plan.splitRows }
