package bench

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/quire/quire/asm"
)

func probesFor(tier asm.Tier) probes {
	switch {
	case tier == asm.AVX512 && cpuid.CPU.Supports(cpuid.AVX512VNNI):
		return probes{streamAVX512, saturation{floatsAVX512, 16}, saturation{quadsAVX512, 64}}
	case tier == asm.AVX512:
		return probes{streamAVX512, saturation{floatsAVX512, 16}, saturation{pairsAVX512, 64}}
	case tier == asm.AVX2 && cpuid.CPU.Supports(cpuid.AVXVNNI):
		return probes{streamAVX2, saturation{floatsAVX2, 8}, saturation{quadsAVX2, 32}}
	case tier == asm.AVX2:
		return probes{streamAVX2, saturation{floatsAVX2, 8}, saturation{pairsAVX2, 32}}
	}
	return plainProbes
}

func streamAVX2(memory []byte)
func streamAVX512(memory []byte)
func floatsAVX2(operands *[32]float32, rounds int)
func floatsAVX512(operands *[32]float32, rounds int)
func pairsAVX2(operands *[32]float32, rounds int)
func pairsAVX512(operands *[32]float32, rounds int)
func quadsAVX2(operands *[32]float32, rounds int)
func quadsAVX512(operands *[32]float32, rounds int)
