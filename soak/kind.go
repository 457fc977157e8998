package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quire/quire/messages"
)

// stridedWindow is a kind of cache that the runtime does not know: a window whose start moves only in strides.
type stridedWindow struct {
	size, stride int
	resumeEvery  int // a hit must end at a multiple of it
}

func randomKind(rng *rand.Rand) messages.Kind {
	return stridedWindow{size: 1 + rng.IntN(20), stride: 1 + rng.IntN(7), resumeEvery: []int{1, 1, 3}[rng.IntN(3)]}
}

func (k stridedWindow) FirstVisible(position int) int {
	return max(position-k.size+1, 0) / k.stride * k.stride
}

func (k stridedWindow) MaxVisible(n int) int    { return min(n, k.size+k.stride-1) }
func (k stridedWindow) LastResumable(n int) int { return n / k.resumeEvery * k.resumeEvery }

func (k stridedWindow) String() string {
	return fmt.Sprintf("window %d in strides of %d, resuming every %d", k.size, k.stride, k.resumeEvery)
}

// resumable reports whether every layer's kind lets a hit end at a length.
func (w *world) resumable(length int) bool {
	return !slices.ContainsFunc(w.config.Layers, func(l messages.Layer) bool {
		return l.Kind != nil && l.Kind.LastResumable(length) != length
	})
}
