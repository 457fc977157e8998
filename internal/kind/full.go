package kind

// Full sees every token.
type Full struct{}

// Horizon implements Kind.
func (Full) Horizon(int) int { return 0 }

// Reach implements Kind.
func (Full) Reach(n int) int { return n }

func (Full) String() string { return "full" }
