package bench

import "github.com/quire/quire/asm"

func probesFor(tier asm.Tier) probes {
	switch tier {
	case asm.AVX512:
		return probes{streamAVX512, saturateAVX512, 16}
	case asm.AVX2:
		return probes{streamAVX2, saturateAVX2, 8}
	}
	return plainProbes
}

func streamAVX2(memory []byte)
func streamAVX512(memory []byte)
func saturateAVX2(operands *[32]float32, rounds int)
func saturateAVX512(operands *[32]float32, rounds int)
