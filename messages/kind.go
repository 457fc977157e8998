package messages

// Kind is a kind of KV cache: what a layer's queries see, and so what it must keep. Full attention,
// sliding windows and chunks are built in. To add another, implement Kind and set Layer.Kind.
//
// The methods must be pure and quick, as the runtime calls them from any goroutine. Start tries
// them on many arguments, and refuses a kind that breaks their rules.
type Kind interface {
	// FirstVisible returns the lowest position that a query at a position sees: from 0 to that
	// position, and never lower for a later query. The runtime drops the blocks below it.
	FirstVisible(position int) int
	// MaxVisible returns the most keys that any query sees in a sequence of n tokens. The runtime
	// derives from it how a sequence's memory grows.
	MaxVisible(n int) int
	// LastResumable returns the longest length, from 0 to n, at which a hit in the prefix cache may
	// end. A kind that can resume wherever its blocks are cached returns n.
	LastResumable(n int) int
	// String names the kind and its parameters, in statistics and in saved files.
	String() string
}
