package asm_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestDeltaRuleMatchesFloat64(t *testing.T) {
	const decay, beta = 0.875, 0.625
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, rows := range []int{1, 7, 128} {
			for _, columns := range raggedSizes {
				query, key, value := random(rng, rows, 3), random(rng, rows, 3), random(rng, columns, 1)
				old, next := random(rng, rows*columns, 1), random(rng, rows*columns, math.NaN())
				out := random(rng, columns, math.NaN())
				k.DeltaRule(out, next, old, query, key, value, decay, beta)

				queryLength, keyLength := math.Sqrt(dot(query, query)+1e-6), math.Sqrt(dot(key, key)+1e-6)
				for c := range columns {
					miss, answer := float64(value[c]), 0.0
					for r := range rows {
						miss -= decay * float64(old[r*columns+c]) * float64(key[r]) / keyLength
					}
					for r := range rows {
						cell := decay*float64(old[r*columns+c]) + beta*miss*float64(key[r])/keyLength
						requireClose(t, cell, next[r*columns+c], 2e-6)
						answer += cell * float64(query[r]) / queryLength
					}
					requireClose(t, answer/math.Sqrt(float64(rows)), out[c], 2e-6)
				}

				k.DeltaRule(out, old, old, query, key, value, decay, beta)
				require.Equal(t, next, old, "in place")
			}
		}
	})
}
