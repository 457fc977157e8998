package recurrent

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// DeltaRule is the gated delta rule of Gated DeltaNet. Each value head has a
// matrix S that maps keys to values. With q and k scaled to unit length, a token does
//
//	S   = decay · S
//	S   = S + beta · k (v − Sᵀk)ᵀ
//	out = Sᵀq / √KeyDim
type DeltaRule struct {
	KeyHeads, ValueHeads int // neighbouring value heads share a head of queries and keys
	KeyDim, ValueDim     int
	// Tiled interleaves the value heads instead: head i uses key head i mod KeyHeads.
	Tiled     bool
	Precision messages.Precision // of the state
}

// DeltaInputs has the whole step's rows.
type DeltaInputs struct {
	Queries, Keys messages.Rows // [KeyHeads][KeyDim], not necessarily normalized
	Values        messages.Rows // [ValueHeads][ValueDim]
	Decay, Beta   messages.Rows // [ValueHeads]; decay is the factor, not its logarithm
}

// Check reports what is wrong with the sizes, if anything.
func (d *DeltaRule) Check() error {
	var check checker
	check.within("the number of key heads", d.KeyHeads, 1, maxSize)
	check.within("the number of value heads", d.ValueHeads, 1, maxSize)
	check.within("the size of a key", d.KeyDim, 1, maxSize)
	check.within("the size of a value", d.ValueDim, 1, maxSize)
	check.precision(d.Precision)
	if check.err == nil && d.ValueHeads%d.KeyHeads != 0 {
		check.failf("%d value heads cannot share %d key heads evenly", d.ValueHeads, d.KeyHeads)
	}
	return check.err
}

// Tensor declares the state: each value head's matrix.
func (d *DeltaRule) Tensor() messages.Tensor {
	return messages.Tensor{Name: "delta", Shape: []int{d.ValueHeads, d.KeyDim, d.ValueDim}, Precision: d.Precision}
}

// Parts returns the number of parts, which are the value heads.
func (d *DeltaRule) Parts() int { return d.ValueHeads }

// Apply computes one part of the sequence's rows of out, and of its state tensor with the given
// index. Out has the shape of the values, and must not overlap an input.
func (d *DeltaRule) Apply(
	k asm.Kernels, state *messages.State, tensor, part int, in DeltaInputs, out messages.Rows,
) error {
	size, keyWidth, valueWidth := d.KeyDim*d.ValueDim, d.KeyHeads*d.KeyDim, d.ValueHeads*d.ValueDim
	check := checker{d.Check()}
	check.within("the part", part, 0, d.Parts()-1)
	check.state(state, tensor, d.ValueHeads*size)
	queries, keys := check.rows("Queries", in.Queries, keyWidth, state), check.rows("Keys", in.Keys, keyWidth, state)
	values, outputs := check.rows("Values", in.Values, valueWidth, state), check.rows("out", out, valueWidth, state)
	decay, beta := check.rows("Decay", in.Decay, d.ValueHeads, state), check.rows("Beta", in.Beta, d.ValueHeads, state)
	if check.err != nil {
		return check.err
	}

	keyAt, valueAt := part/(d.ValueHeads/d.KeyHeads)*d.KeyDim, part*d.ValueDim
	if d.Tiled {
		keyAt = part % d.KeyHeads * d.KeyDim
	}
	advance(k, state, tensor, part*size, size, d.Precision, func(token int, next, old []float32) {
		k.DeltaRule(outputs.at(token, valueAt, d.ValueDim), next, old,
			queries.at(token, keyAt, d.KeyDim), keys.at(token, keyAt, d.KeyDim),
			values.at(token, valueAt, d.ValueDim),
			decay.at(token, part, 1)[0], beta.at(token, part, 1)[0])
	})
	return nil
}
