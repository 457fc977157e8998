package weights

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
)

// Rounding turns a matrix of floats, as it is packed, into one whose products are faster.
type Rounding struct {
	// Quantize is the type to round to. Without one the matrix becomes a paired one of bf16.
	Quantize *quant.Rounding
}

// Rounded returns a tensor that is rounded as it is packed. A tensor stays as it is if the rounding is nil, if
// it is quantized already, or if its inputs are not whole groups.
func (t Tensor) Rounded(r *Rounding) Tensor {
	if t.format == nil {
		t.rounding = r
	}
	return t
}

func (t Tensor) roundsTo(m *asm.Matrix) bool { return t.rounding != nil && m.In%asm.GroupSize == 0 }

// declare gives a matrix its type.
func (r *Rounding) declare(m *asm.Matrix) {
	if r.Quantize != nil {
		m.Coding = r.Quantize.Coding
	} else {
		m.Type, m.Paired = asm.BF16, true
	}
}

// converter converts between types of floats, which every tier does alike.
var converter, _ = asm.Select(asm.Auto)

// pack fills in one output's weights from a group on. Groups is scratch memory for them.
func (r *Rounding) pack(m *asm.Matrix, out, group int, weights []float32, groups []asm.Group) {
	if r.Quantize != nil {
		r.Quantize.Round(groups, weights)
		m.PackGroups(out, group, groups)
	} else {
		converter.PackPairs(m, out, group*asm.GroupSize, weights)
	}
}

// roundPanel fills one panel from the rows of its outputs.
func (t Tensor) roundPanel(m *asm.Matrix, panel int, stored []byte) {
	weights, groups := make([]float32, m.In), make([]asm.Group, m.In/asm.GroupSize)
	for row := range m.Width(panel) {
		converter.Widen(weights, stored[row*m.In*t.Type.Size():], t.Type)
		t.rounding.pack(m, panel*asm.TileLanes+row, 0, weights, groups)
	}
}

// roundInputs fills in one group of every output, from the whole stored rows of the group's inputs.
func (t Tensor) roundInputs(m *asm.Matrix, group int, stored []byte) {
	rows := make([]float32, len(stored)/t.Type.Size())
	converter.Widen(rows, stored, t.Type)
	weights, groups := make([]float32, asm.GroupSize), make([]asm.Group, 1)
	for out := range m.Out {
		column := out
		if t.storedColumn != nil {
			column = t.storedColumn(out)
		}
		for in := range weights {
			weights[in] = rows[in*len(rows)/asm.GroupSize+column]
		}
		t.rounding.pack(m, out, group, weights, groups)
	}
}
