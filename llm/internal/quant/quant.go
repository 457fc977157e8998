// Package quant reads ggml's blocks of quantized weights, and repacks them for
// the kernels without loss. It also rounds floats to two of those types.
package quant

import (
	"encoding/binary"

	"github.com/quire/quire/asm"
)

// Format is a type of block.
type Format struct {
	Name           string
	Weights, Bytes int // in a block
	Coding         asm.Coding

	// decode fills in a block's groups.
	decode func(groups []asm.Group, block []byte)
}

var formats = []Format{
	{"Q4_0", 32, 18, asm.Symmetric4, decodeQ40},
	{"Q4_1", 32, 20, asm.Affine4, decodeQ41},
	{"Q5_0", 32, 22, asm.Symmetric5, decodeQ50},
	{"Q5_1", 32, 24, asm.Affine5, decodeQ51},
	{"Q8_0", 32, 34, asm.Symmetric8, decodeQ80},
	{"Q4_K", 256, 144, asm.Nested4, decodeQ4K},
	{"Q5_K", 256, 176, asm.Nested5, decodeQ5K},
	{"Q6_K", 256, 210, asm.Halved6, decodeQ6K},
	{"Q2_K", 256, 84, asm.HalvedNested2, decodeQ2K},
	{"Q3_K", 256, 110, asm.Halved3, decodeQ3K},
	{"MXFP4", 32, 17, asm.MXFP4, decodeMXFP4},
	{"IQ4_NL", 32, 18, asm.IQ4NL, decodeQ40},
	{"IQ4_XS", 256, 136, asm.IQ4XS, decodeIQ4XS},
	{"IQ3_S", 256, 110, asm.IQ3S, decodeIQ3S},
	{"IQ3_XXS", 256, 98, asm.IQ3XXS, decodeIQ3XXS},
	{"IQ2_S", 256, 82, asm.IQ2, decodeIQ2S},
	{"IQ2_XS", 256, 74, asm.IQ2, decodeIQ2XS},
	{"IQ2_XXS", 256, 66, asm.IQ2, decodeIQ2XXS},
	{"IQ1_M", 256, 56, asm.IQ1, decodeIQ1M},
	{"IQ1_S", 256, 50, asm.IQ1, decodeIQ1S},
	{"TQ2_0", 256, 66, asm.Symmetric2, decodeTQ20},
	{"TQ1_0", 256, 54, asm.Symmetric2, decodeTQ10},
}

// Names lists the formats.
func Names() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.Name
	}
	return names
}

// Lookup finds a format by ggml's name for it.
func Lookup(name string) (*Format, bool) {
	for i := range formats {
		if formats[i].Name == name {
			return &formats[i], true
		}
	}
	return nil, false
}

// PackPanel fills one panel of a matrix in the format's coding from the blocks
// of its outputs, stored as m.Width(panel) rows.
func (f *Format) PackPanel(m *asm.Matrix, panel int, stored []byte) {
	groups, rowBytes := make([]asm.Group, m.In/asm.GroupSize), m.In/f.Weights*f.Bytes
	for row := range m.Width(panel) {
		f.decodeAll(groups, stored[row*rowBytes:])
		m.PackGroups(panel*asm.TileLanes+row, 0, groups)
	}
}

// Dequantize fills dst, which is whole blocks long, with their weights.
func (f *Format) Dequantize(dst []float32, stored []byte) {
	groups := make([]asm.Group, len(dst)/asm.GroupSize)
	f.decodeAll(groups, stored)
	for i := range groups {
		f.Coding.Weights(dst[i*asm.GroupSize:], &groups[i])
	}
}

func (f *Format) decodeAll(groups []asm.Group, stored []byte) {
	for n := f.Weights / asm.GroupSize; len(groups) > 0; groups, stored = groups[n:], stored[f.Bytes:] {
		f.decode(groups[:n], stored[:f.Bytes])
	}
}

func half(x []byte) uint16 { return binary.LittleEndian.Uint16(x) }

// quad returns bytes 4q to 4q+3, so that their bits are picked four at a time.
func quad(x []byte, q int) uint32 { return binary.LittleEndian.Uint32(x[4*q:]) }

// spread moves each of the low four bits of x to the foot of a byte.
func spread(x uint32) uint32 { return (x & 15 * (1 | 1<<7 | 1<<14 | 1<<21)) & oneBit }

const halfSign = 1 << 15

// Masks for the low bits of each byte in a quad.
const (
	oneBit   = 0x01010101
	twoBits  = 0x03030303
	fourBits = 0x0f0f0f0f
)
