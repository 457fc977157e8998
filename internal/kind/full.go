package kind

// Full keeps the keys and values of every token.
type Full struct{ BlockSize int }

// Needs implements Kind.
func (f Full) Needs(n int) (first, end int) { return 0, ceilDiv(n, f.BlockSize) }
