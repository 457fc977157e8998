package asm

import "math"

// SiLU replaces each x by x · sigmoid(x).
func (k Kernels) SiLU(x []float32) { k.Gate(x, x) }

// Gate multiplies dst by sigmoid(x).
func (k Kernels) Gate(dst, x []float32) { k.swish(written(dst), read(x, len(dst)), 1, 0) }

// GELU applies the tanh form of GELU, computed as a sigmoid:
// (1 + tanh u) / 2 = sigmoid(2u).
func (k Kernels) GELU(x []float32) {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	k.swish(written(x), x, linear, linear*0.044715)
}

// Swish replaces each x by x · sigmoid(beta · x).
func (k Kernels) Swish(x []float32, beta float32) { k.swish(written(x), x, beta, 0) }

// ExactGELU replaces each x by x · Φ(x), the erf form of GELU.
func (k Kernels) ExactGELU(x []float32) { k.gelu(written(x), &logitOfNormal) }

// logitOfNormal has the odd terms of a polynomial p for which sigmoid(p(x)) is Φ(x). It is a minimax
// fit, with which x · Φ(x) is off by less than 7e-8.
var logitOfNormal = [7]float32{
	1.59576843, 0.072668567, -6.62599685e-05, -1.10480323e-04, 7.93821972e-06, -2.66892868e-07, 3.61123393e-09,
}

// SoftCap replaces each x by limit · tanh(x / limit), for a positive limit.
func (k Kernels) SoftCap(x []float32, limit float32) {
	const saturated = 40 // Beyond this 2x / limit, tanh is ±1 in float32.
	k.softCap(written(x), 2/limit, limit, saturated)
}

// Clamp keeps each x within bounds. A NaN stays.
func (k Kernels) Clamp(x []float32, low, high float32) { k.clamp(written(x), low, high) }

// geluGo multiplies each x by sigmoid(x · series in x²).
func geluGo(x []float32, series *[7]float32) {
	for i, v := range x {
		sum := series[len(series)-1]
		for term := len(series) - 2; term >= 0; term-- {
			sum = sum*v*v + series[term]
		}
		x[i] /= 1 + expGo(min(-v*sum, expCeiling))
	}
}

// softCapGo computes tanh(y/2) as (e^y − 1) / (e^y + 1), with y = rate · x kept within ±bound.
func softCapGo(x []float32, rate, limit, bound float32) {
	for i, v := range x {
		grown := float32(math.Expm1(float64(min(max(rate*v, -bound), bound))))
		x[i] = grown / (grown + 2) * limit
	}
}

func clampGo(x []float32, low, high float32) {
	for i, v := range x {
		x[i] = min(max(v, low), high)
	}
}

// swishGo multiplies dst by sigmoid(linear·x + cubic·x³).
func swishGo(dst, x []float32, linear, cubic float32) {
	for i, v := range x {
		dst[i] /= 1 + expGo(min(-v*(linear+cubic*v*v), expCeiling))
	}
}

const (
	// Below expFloor e^x counts as 0, which keeps slow subnormals out of the sums.
	expFloor   = -80
	expCeiling = 87
)

func expGo(x float32) float32 {
	if x < expFloor {
		return 0
	}
	return float32(math.Exp(float64(x)))
}
