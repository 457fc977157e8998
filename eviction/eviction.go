// Package eviction holds the runtime's lossy features: policies that take blocks
// from running sequences, and sparse prefill. All are off unless actors.Config
// turns them on. Preset has OpenVINO's settings for each.
//
// A Config says when blocks go and what is measured. A Policy only chooses, from
// plain numbers, so it can be written and tested without a runtime.
package eviction

// Policy chooses the blocks that are lost. It may be called from several goroutines
// at once. The sequences in question wait meanwhile, so it must not call the runtime.
//
// If it also has a method Check(Config) error, that can refuse a configuration.
type Policy interface {
	Victims(Choice) []Victim
}

// Choice is what a policy chooses from. It is valid only during the call.
//
// Under a budget it has one entry in Zones, for one layer, and the policy must name from
// Count − Spare to Count victims. Under memory pressure it has an entry for each sequence, the
// oldest first; the policy names up to Count victims, and is asked again for the rest.
// If it names none, the shortage is reported.
type Choice struct {
	Zones        []Zone
	Count, Spare int
}

// Zone is the candidates of one sequence: the blocks that a policy may evict, in order. There is at least one.
type Zone struct {
	Label  string
	Layer  int // or AllLayers, whose scores are then summed
	Held   int // all blocks that the sequence holds, candidates or not
	Blocks []Block
	// Diversity compares the keys of the first n blocks with those of all Blocks, as attention.Zone
	// describes. It returns [block][token of Blocks]. Each block costs about as much as attending its tokens.
	Diversity func(n int) [][]float32
}

// AllLayers is the Layer of a Zone under memory pressure, where all layers lose the same blocks.
const AllLayers = -1

// Block is a candidate for eviction.
type Block struct {
	Position int // of its first token
	// By slot: the attention that the token has had, and from how many queries.
	Scores  []float64
	Queries []int
}

// Victim names a block by its indices in Choice.Zones and in Zone.Blocks.
type Victim struct{ Zone, Block int }
