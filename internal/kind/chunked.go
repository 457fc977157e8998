package kind

import "strconv"

// Chunked sees back to the last multiple of Size.
type Chunked struct{ Size int }

// Horizon implements Kind.
func (c Chunked) Horizon(position int) int { return position / c.Size * c.Size }

// Reach implements Kind.
func (c Chunked) Reach(n int) int { return min(n, c.Size) }

func (c Chunked) String() string { return "chunks of " + strconv.Itoa(c.Size) }
