package private

// BlockID names a block to the pool.
type BlockID int32

// NoBlock stands in a table for a block that was pruned or evicted, so that places never change.
const NoBlock BlockID = -1

// Table is a list of one group's blocks.
type Table struct {
	IDs    []BlockID
	Memory [][]byte
}

// Append adds a block.
func (t *Table) Append(id BlockID, memory []byte) {
	t.IDs, t.Memory = append(t.IDs, id), append(t.Memory, memory)
}

// Absent returns the places that have no block.
func (t *Table) Absent() (places []int) {
	for place, id := range t.IDs {
		if id == NoBlock {
			places = append(places, place)
		}
	}
	return places
}

// Content is what a sequence holds. The token with index i lies in slot
// i mod block size of the block at place i / block size, in every group. Each
// place has a token, and so has the last index.
type Content struct {
	Tokens []int32 // by index; those in no run are holes
	Runs   []Run
	Tables []Table // by group
	State  Table   // a block for each state group; none stands for zeros
	// Pristine is how many tokens are as an unedited prompt would have them.
	Pristine int
	// Gaps has, by group, the evicted places that later keys have yet to be rotated
	// over. It is replaced, never written.
	Gaps [][]int
}

// Run is tokens at consecutive indices and consecutive positions.
type Run struct {
	Index, Position, Count int
	// Turn is how far they have moved since their keys were last rotated.
	Turn int
}
