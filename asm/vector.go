package asm

import (
	"math"

	"github.com/quire/quire/internal/race"
)

// Add adds x to dst.
func (k Kernels) Add(dst, x []float32) { k.add(written(dst), read(x, len(dst))) }

// Mul multiplies dst by x.
func (k Kernels) Mul(dst, x []float32) { k.mul(written(dst), read(x, len(dst))) }

// MulAdd adds the products of x and y to dst.
func (k Kernels) MulAdd(dst, x, y []float32) {
	k.mulAdd(written(dst), read(x, len(dst)), read(y, len(dst)))
}

// Dot returns the sum of the products of x and y.
func (k Kernels) Dot(x, y []float32) float32 { return k.dot(read(x, len(x)), read(y, len(x))) }

// Sum returns the sum of x.
func (k Kernels) Sum(x []float32) float32 { return k.sum(read(x, len(x))) }

// Scale sets dst to x times factor. The two may be the same slice.
func (k Kernels) Scale(dst, x []float32, factor float32) { k.Affine(dst, x, factor, 0) }

// Affine sets dst to x times factor plus offset. The two may be the same slice.
func (k Kernels) Affine(dst, x []float32, factor, offset float32) {
	k.affine(written(dst), read(x, len(dst)), factor, offset)
}

// RMSNorm sets dst to gain · x / √(mean(x²) + epsilon). The two may be the same slice.
func (k Kernels) RMSNorm(dst, x, gain []float32, epsilon float32) {
	x = read(x, len(dst))
	meanSquare := k.dot(x, x) / float32(len(x))
	k.Scale(dst, x, float32(1/math.Sqrt(float64(meanSquare+epsilon))))
	k.Mul(dst, gain)
}

// LayerNorm is RMSNorm of x less its mean, plus bias.
func (k Kernels) LayerNorm(dst, x, gain, bias []float32, epsilon float32) {
	x = read(x, len(dst))
	k.Affine(dst, x, 1, -k.sum(x)/float32(len(x)))
	k.RMSNorm(dst, dst, gain, epsilon)
	k.Add(dst, bias)
}

// RoPE rotates each pair (x[i], x[i+len(cos)]) by the angle with that cosine and sine.
func (k Kernels) RoPE(x, cos, sin []float32) {
	n := len(cos)
	x = written(read(x, 2*n))
	k.rotate(x[:n], x[n:], read(cos, n), read(sin, n))
}

// read returns x[:n], bounds-checked, and tells the race detector that the assembly reads it.
func read[T any](x []T, n int) []T {
	x = x[:len(x):len(x)][:n]
	race.Read(x)
	return x
}

// written returns x, and tells the race detector that the assembly writes it.
func written[T any](x []T) []T {
	race.Write(x)
	return x
}

func dotGo(x, y []float32) (sum float32) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

func sumGo(x []float32) (sum float32) {
	for _, v := range x {
		sum += v
	}
	return sum
}

func affineGo(dst, x []float32, scale, shift float32) {
	for i := range dst {
		dst[i] = x[i]*scale + shift
	}
}

func addGo(dst, x []float32) {
	for i := range dst {
		dst[i] += x[i]
	}
}

func mulGo(dst, x []float32) {
	for i := range dst {
		dst[i] *= x[i]
	}
}

func mulAddGo(dst, x, y []float32) {
	for i := range dst {
		dst[i] += x[i] * y[i]
	}
}

func rotateGo(x, y, cos, sin []float32) {
	for i := range x {
		x[i], y[i] = x[i]*cos[i]-y[i]*sin[i], y[i]*cos[i]+x[i]*sin[i]
	}
}
