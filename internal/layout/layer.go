package layout

import (
	"unsafe"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

// Layer is where a declared layer lies in its group's blocks.
type Layer struct {
	attention.Call          // without a batch; zero for a recurrent layer
	Tensors        []Tensor // of a recurrent layer
	Group          int
	Kind           string // the name of what it sees, or of its state's shapes
	// Owner is the layer whose memory it uses: itself, unless it shares another's keys and values.
	Owner int
}

// Shares reports whether the layer attends to another's keys and values.
func (l *Layer) Shares() bool { return l.Mode == attention.AttendOnly }

// Recurrent reports whether the layer keeps state.
func (l *Layer) Recurrent() bool { return l.Tensors != nil }

// CopySlots copies n slots of each of the layer's heads between blocks of its group. A layer that
// shares them copies nothing.
func (l *Layer) CopySlots(dst []byte, to int, src []byte, from, n int) {
	for at := l.Offset; !l.Shares() && at < l.Offset+l.BlockBytes(); at += l.Bytes() {
		l.Layout.CopySlots(dst[at:], to, src[at:], from, n)
	}
}

// Tensor is where a tensor of a layer's state lies.
type Tensor struct {
	Offset  int // in bytes
	Numbers int
	Type    asm.Type
}

// In returns the tensor's bytes in a block.
func (t Tensor) In(block []byte) []byte { return block[t.Offset:][:t.Numbers*t.Type.Size()] }

// FloatsIn returns a tensor of type F32 in a block.
func (t Tensor) FloatsIn(block []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&t.In(block)[0])), t.Numbers)
}
