package llm

import (
	"slices"
)

// waveTokens bounds the prompt tokens of all samples in a wave, as each has its own list of them.
const waveTokens = 1 << 20

// waves starts a request's samples in groups, each as large as there is room for, so that many samples
// neither wait for all of the engine nor take it. A sample's tokens do not depend on its wave.
// A job without samples has a nil *waves, on which remain, wide and narrow may be called.
type waves struct {
	live  []*sample // the present wave; it has at least one while the job lasts
	later []*sample // samples for later waves; those that have begun come first
	most  int       // samples in a wave
}

func (w *waves) remain() bool { return w != nil && len(w.later) > 0 }
func (w *waves) wide() bool   { return w != nil && len(w.live) > 1 }

// halve makes all further waves smaller than the present one, which has outgrown the cache.
func (w *waves) halve() { w.most = len(w.live) / 2 }

// next starts a wave of one sample, after the last has ended.
func (w *waves) next(j *job) {
	first := w.later[0]
	if first.branch == nil {
		first.branch = j.newBranch()
	}
	w.live, w.later, j.branches = []*sample{first}, w.later[1:], []*branch{first.branch}
	j.prefetch = nil
}

// widen adds samples to a wave of one that is about to be opened, up to a number of sequences and bytes.
// Those that have not begun share the branch of the prompt, and those that have bring their own.
func (w *waves) widen(j *job, sequences int, bytes int64) {
	first := w.live[0]
	promptBytes := j.runtime.Bytes(len(j.prompt))
	bytes -= j.runtime.Bytes(len(first.branch.tokens))
	for len(w.live) < min(sequences, w.most) && w.remain() && w.later[0].begun() == first.begun() {
		s := w.later[0]
		bytes -= forkBytes(j.runtime)
		if s.begun() {
			bytes -= j.runtime.Bytes(len(s.branch.tokens)) - promptBytes
		}
		if bytes < 0 {
			return
		}
		if s.begun() {
			j.branches = append(j.branches, s.branch)
		} else {
			s.branch = first.branch
		}
		w.live, w.later = append(w.live, s), w.later[1:]
	}
}

// narrow leaves one sample in the wave of a job that has been closed.
func (w *waves) narrow(j *job) {
	if !w.wide() {
		return
	}
	for _, s := range w.live[1:] {
		if !s.begun() {
			s.branch = nil
		}
	}
	w.later = slices.Concat(w.live[1:], w.later)
	w.live, j.branches = w.live[:1], []*branch{w.live[0].branch}
}
