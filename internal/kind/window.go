package kind

import "strconv"

// Window sees the last Size positions, its own included.
type Window struct{ Size int }

// Horizon implements Kind.
func (w Window) Horizon(position int) int { return max(position-w.Size+1, 0) }

// Reach implements Kind.
func (w Window) Reach(n int) int { return min(n, w.Size) }

func (w Window) String() string { return "window " + strconv.Itoa(w.Size) }
