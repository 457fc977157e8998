package weights

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
)

// Rounded returns a tensor that is quantized as it is packed. A tensor stays as it is if the rounding is nil, if
// it is quantized already, or if its inputs are not whole groups.
func (t Tensor) Rounded(r *quant.Rounding) Tensor {
	if t.format == nil {
		t.rounding = r
	}
	return t
}

func (t Tensor) roundsTo(m *asm.Matrix) bool { return t.rounding != nil && m.In%asm.GroupSize == 0 }

// widener converts stored weights to float32, which every tier does alike.
var widener, _ = asm.Select(asm.Auto)

// roundPanel fills one panel from the rows of its outputs.
func (t Tensor) roundPanel(m *asm.Matrix, panel int, stored []byte) {
	weights, groups := make([]float32, m.In), make([]asm.Group, m.In/asm.GroupSize)
	for row := range m.Width(panel) {
		widener.Widen(weights, stored[row*m.In*t.Type.Size():], t.Type)
		t.rounding.Round(groups, weights)
		m.PackGroups(panel*asm.TileLanes+row, 0, groups)
	}
}

// roundInputs fills in one group of every output, from the whole stored rows of the group's inputs.
func (t Tensor) roundInputs(m *asm.Matrix, group int, stored []byte) {
	rows := make([]float32, len(stored)/t.Type.Size())
	widener.Widen(rows, stored, t.Type)
	weights, rounded := make([]float32, asm.GroupSize), make([]asm.Group, 1)
	for out := range m.Out {
		column := out
		if t.storedColumn != nil {
			column = t.storedColumn(out)
		}
		for in := range weights {
			weights[in] = rows[in*len(rows)/asm.GroupSize+column]
		}
		t.rounding.Round(rounded, weights)
		m.PackGroups(out, group, rounded)
	}
}
