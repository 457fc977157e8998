package routing

import (
	"math"
	"time"
)

const (
	// An answer counts as a prefill of as many tokens as it may have, up to usualAnswer. It delays a new request's
	// first token by much less, but without this, requests for a cached prompt would all go to one node.
	usualAnswer = 256
	// recentHalfLife is the time in which work loses half its weight as recent.
	recentHalfLife = 10 * time.Minute
)

// Work is tokens that a node has yet to compute.
type Work int

// Work returns that of a job's prompt, of which some tokens are reused, and that of its answers.
func (j *Job) Work(reused int) (prompt, answers Work) {
	return Work(j.Prompt - reused), Work(min(j.Answer, usualAnswer))
}

// Load is the work that a node has taken on. Its zero value is an idle node's.
type Load struct {
	open   Work
	recent float64 // tokens, as of since
	since  time.Time
}

// Add counts work that the node has taken on.
func (l *Load) Add(work Work, now time.Time) {
	l.open += work
	l.recent, l.since = l.recentAt(now)+float64(work), now
}

// Done counts out work that has ended, in any way.
func (l *Load) Done(work Work) { l.open -= work }

func (l *Load) recentAt(now time.Time) float64 {
	return l.recent * math.Exp2(-float64(now.Sub(l.since))/float64(recentHalfLife))
}

// Bid returns the part of a bid that follows from the load, and from a speed in tokens a second.
func (l *Load) Bid(speed float64, now time.Time) Bid {
	return Bid{Wait: float64(l.open) / speed, Recent: l.recentAt(now) / speed, PerToken: 1 / speed}
}
