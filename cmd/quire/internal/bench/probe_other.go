//go:build !amd64 && !arm64

package bench

import "github.com/quire/quire/asm"

func probesFor(asm.Tier) probes { return plainProbes }
