package attention

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// NearTie reports whether float32 could fairly decide one of XAttention's or
// diversity's comparisons the other way. The Op must have run.
func NearTie(op *Op) bool {
	d, _ := op.check()
	r := reference{op, d}
	for s := range op.PastLens {
		if r.diversityNearTie(s) || op.XAttention.on() && op.XAttention.Thresholds[s] > 0 && r.xattentionNearTie(s) {
			return true
		}
	}
	return false
}

func (r reference) diversityNearTie(s int) bool {
	const margin = 5e-7 // a few roundings of a cosine
	for g := range r.kvHeads {
		units := r.unitKeys(s, g)
		for a := range units {
			row, mean := cosinesTo(units, a)
			nearMean := func(cosine float64) bool { return cosine != 0 && math.Abs(cosine-mean) < margin }
			if slices.ContainsFunc(row, nearMean) {
				return true
			}
		}
	}
	return false
}

// xattentionNearTie looks for a sum that is close to its goal, and for a kept
// square that is barely heavier than a skipped one.
func (r reference) xattentionNearTie(s int) bool {
	const margin = 1e-5
	share := float64(r.XAttention.Thresholds[s])
	for h := range r.heads {
		queries, keys := r.queries(s, h), r.context(r.KeyCache, s, h/(r.heads/r.kvHeads))[r.PastLens[s]:]
		for row := range ceilDiv(len(queries), r.XAttention.BlockSize) {
			mass := r.masses(queries, keys, row)
			kept := keepHeaviest(mass, share)
			if !slices.Equal(keepHeaviest(mass, share-margin), keepHeaviest(mass, share+margin)) {
				return true
			}
			for j := 1; j < row; j++ {
				for other := 1; other < row; other++ {
					if kept[j] && !kept[other] && mass[j] < mass[other]*(1+margin) {
						return true
					}
				}
			}
		}
	}
	return false
}

func TestReferenceRoundsOnce(t *testing.T) {
	for typ, cases := range map[asm.Type]map[float64]float64{
		asm.F16: {
			2049: 2048, 2051: 2052, 2049 + 1e-9: 2050, 65519: 65504, -65520: math.Inf(-1),
			0x1p-25: 0, 0x1.1p-25: 0x1p-24, 0x3p-25: 0x2p-24,
		},
		asm.BF16: {257: 256, 259: 260, 257 + 1e-9: 258, 0x1p-134: 0, 0x3p-134: 0x2p-133, math.MaxFloat32: math.Inf(1)},
	} {
		for x, want := range cases {
			v := storedVector{typ, make([]byte, 2)}
			v.set([]float64{x})
			require.Equal(t, []float64{want}, v.get(), "%v in %s", x, typ)
		}
	}
}
