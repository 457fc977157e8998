// Package asm holds the arithmetic: hand-written assembly for AVX2, AVX-512 and
// NEON, a plain Go twin of every kernel, and the choice between them by cpuid.
//
// Within a tier each output element has one summation order, whatever else is
// computed in the same call, so batching never changes a result's bits. Tiers
// differ from each other by rounding.
//
// Kernels allocate nothing. Like copy and indexing they are building blocks: a
// slice that is too short panics, and never reaches the assembly. The packages
// above check their callers' input and return errors.
//
// # What is stable
//
// Tier, Type and Layout, with their constants and methods, and Available, Select,
// Kernels and Kernels.Tier stay as they are from release to release. The rest is
// exported for the packages above, follows the shape of the tiles, and may change.
package asm

import (
	"fmt"
	"slices"
)

// Tier names an instruction set that the kernels are written for.
type Tier uint8

// The tiers. The zero value picks the fastest that the processor runs.
const (
	Auto   Tier = iota
	Go          // any processor
	AVX2        // with FMA and F16C
	AVX512      // F, BW, DQ and VL
	NEON        // any arm64
)

var tierNames = []string{Auto: "auto", Go: "go", AVX2: "avx2", AVX512: "avx512", NEON: "neon"}

func (t Tier) String() string { return nameOf(tierNames, t) }

// MarshalText returns the tier's name.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a tier's name in any letter case.
func (t *Tier) UnmarshalText(text []byte) error { return parseName(t, "kernel tier", tierNames, text) }

// Kernels is a tier that this processor is known to run. The zero value is plain Go.
type Kernels struct {
	tier Tier
	// dotProducts enables 8-bit dot-product instructions (VNNI or SDOT). They change the speed, but no bit.
	dotProducts bool
}

// Available returns the tiers that this processor runs, slowest first.
func Available() []Tier { return append([]Tier{Go}, assemblyTiers()...) }

// Select returns a tier's kernels, or an error if the processor lacks it.
func Select(tier Tier) (Kernels, error) {
	available := Available()
	if tier == Auto {
		tier = available[len(available)-1]
	}
	if !slices.Contains(available, tier) {
		return Kernels{}, fmt.Errorf("this processor cannot run the %s kernels; it runs %v", tier, available)
	}
	return Kernels{tier, hasDotProducts(tier)}, nil
}

// Tier returns the tier in use, never Auto.
func (k Kernels) Tier() Tier { return max(k.tier, Go) }

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
