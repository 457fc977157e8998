package bench

import "github.com/quire/quire/asm"

func probesFor(tier asm.Tier) probes {
	if tier == asm.NEON {
		return probes{streamNEON, saturateNEON, 8}
	}
	return plainProbes
}

func streamNEON(memory []byte)
func saturateNEON(operands *[32]float32, rounds int)
