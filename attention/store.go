package attention

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
)

// storeTokens writes the keys and values of some new tokens to their blocks, and checks their numbers.
func (o *Operator) storeTokens(worker, task int) {
	c, s := o.call, o.plan.stores[task]
	for kvHead := 0; c.Mode != AttendOnly && kvHead < c.KVHeads; kvHead++ {
		for t := range s.tokens {
			asm.Prefetch(c.key(s.row+t, kvHead))
			asm.Prefetch(c.value(s.row+t, kvHead))
		}
		head := c.head(s.sequence, kvHead)
		for t := range s.tokens {
			key, value := c.key(s.row+t, kvHead), c.value(s.row+t, kvHead)
			if o.unshifter != nil {
				key = o.unshiftKey(worker, key, s.sequence.shift(s.index+t))
			}
			if c.Finite {
				o.checkFinite("key", s.row+t, key, c.Type)
				o.checkFinite("value", s.row+t, value, c.Type)
			}
			o.kernels.Store(&head, s.sequence.Past+s.token+t, key, value)
		}
	}
	for t := 0; c.Finite && c.Mode != StoreOnly && t < s.tokens; t++ {
		o.checkFinite("query", s.row+t, c.Query.row(s.row+t, c.Heads*c.KeyDim), asm.F32)
	}
}

// unshiftKey returns a new key as it would have been before its run's shift.
func (o *Operator) unshiftKey(worker int, key []float32, shift int) []float32 {
	if shift == 0 {
		return key
	}
	s := &o.scratch[worker]
	s.key = append(s.key[:0], key...)
	o.unshifter.unshift(o.kernels, s.key, shift)
	return s.key
}

// NotFiniteError is the error of a Call that has Finite set and meets a NaN or an infinity.
type NotFiniteError struct {
	Vector string // "query", "key" or "value"
	Row    int
	Number float32
	Type   asm.Type // in which the number is not finite
}

func (e *NotFiniteError) Error() string {
	text := fmt.Sprintf("the %s of row %d has the number %v, which is not finite", e.Vector, e.Row, e.Number)
	if infinite(e.Number) {
		return text
	}
	return fmt.Sprintf("%s in %s: use the cache type %s", text, e.Type, widerType(e.Number))
}

// checkFinite fails the call unless every number of a vector is finite in a type.
func (o *Operator) checkFinite(vector string, row int, x []float32, typ asm.Type) {
	if i := o.kernels.FirstNotFinite(x, typ); i >= 0 {
		o.notFinite.CompareAndSwap(nil, &NotFiniteError{vector, row, x[i], typ})
	}
}

// widerType returns the narrowest cache type that holds a number which f16 does not.
func widerType(x float32) string {
	if math.Abs(float64(x)) < math.MaxFloat32/2 {
		return "bf16 or f32"
	}
	return "f32"
}
