package bench

import (
	"golang.org/x/sys/cpu"

	"github.com/quire/quire/asm"
)

func probesFor(tier asm.Tier) probes {
	floats := saturation{floatsNEON, 8}
	switch {
	case tier != asm.NEON:
		return plainProbes
	case cpu.ARM64.HasI8MM:
		return probes{streamNEON, floats, saturation{matricesNEON, 64}}
	case cpu.ARM64.HasASIMDDP:
		return probes{streamNEON, floats, saturation{quadsNEON, 32}}
	}
	return probes{streamNEON, floats, saturation{bytesNEON, 16}}
}

func streamNEON(memory []byte)
func floatsNEON(operands *[32]float32, rounds int)
func bytesNEON(operands *[32]float32, rounds int)
func quadsNEON(operands *[32]float32, rounds int)
func matricesNEON(operands *[32]float32, rounds int)
