package kind

// State keeps one block whatever the length, so it can go on only from where
// it is, or from a checkpoint. As it has no keys, it sees none.
type State struct{}

// Horizon implements Kind.
func (State) Horizon(position int) int { return position }

// Reach implements Kind.
func (State) Reach(int) int { return 0 }

func (State) String() string { return "state" }
