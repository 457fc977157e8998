package schema

import (
	"math"
	"math/big"
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
)

// Digits are bounded, so that a model cannot loop on them. A schema's own numbers widen these limits.
const (
	maxWholeDigits    = 20
	maxFractionDigits = 24
)

// number returns the expression for the integers, the fractions, or both, that pass the leaves.
// Only a number without conditions may have an exponent.
func (c *compiler) number(leaves all, kinds types) *grammar.Expr {
	k := leaves.combined()
	wholeDigits, fractionDigits := maxWholeDigits, maxFractionDigits
	for _, b := range []*bound{k.minimum, k.maximum} {
		if b != nil {
			whole, part, _ := strings.Cut(decimal(b.value), ".")
			wholeDigits, fractionDigits = max(wholeDigits, len(whole)+1), max(fractionDigits, len(part)+1)
		}
	}
	whole := c.Choice(c.Literal("0"), c.Sequence(c.digitFrom('1'), c.digits(0, wholeDigits-1)))
	size := whole
	switch kinds {
	case number:
		size = c.Sequence(whole, c.Optional(c.Sequence(c.Literal("."), c.digits(1, fractionDigits))))
	case fraction:
		// Few enough digits that a float64 does not round the number to an integer.
		size = mustRegex(c.Builder, `(?:0|[1-9]\d{0,7})\.\d{0,6}[1-9]`)
	}
	plain := c.Sequence(c.Optional(c.Literal("-")), size)

	e := c.inRange(plain, k.minimum, k.maximum, kinds)
	hasExclusions := false
	for _, n := range leaves {
		if n.multipleOf != nil {
			e = c.multiples(e, n)
		}
		hasExclusions = hasExclusions || n.excluded != nil
	}
	switch {
	case e == plain && leaves.haveList():
		e = nil // Every number passes.
	case e == plain && kinds == number && !hasExclusions:
		return c.Sequence(plain, mustRegex(c.Builder, `(?:[eE][+-]?1?\d\d?)?`))
	}
	if leaves.haveList() {
		return c.listed(e, leaves, kinds, c.Literal)
	}
	return c.listed(e, leaves, kinds, c.equalTo)
}

// digitFrom matches a digit from low up.
func (c *compiler) digitFrom(low byte) *grammar.Expr {
	if low > '9' {
		return grammar.Nothing
	}
	return c.Class([]grammar.Range{{Low: rune(low), High: '9'}}, nil)
}

func (c *compiler) digits(low, high int) *grammar.Expr { return c.Repeat(c.digitFrom('0'), low, high) }

// inRange narrows e to the numbers between two bounds, either of which may be nil.
func (c *compiler) inRange(e *grammar.Expr, minimum, maximum *bound, kinds types) *grammar.Expr {
	var outside []*grammar.Expr
	exclude := func(b *bound, direction int) {
		if b == nil {
			return
		}
		if b.exclusive {
			outside = append(outside, c.equalTo(decimal(b.value)))
		}
		outside = append(outside, c.beyond(lastInside(b, direction, kinds), direction))
	}
	exclude(minimum, -1)
	exclude(maximum, +1)
	return c.Subtract(e, c.Choice(outside...))
}

// lastInside returns a bound's value. If that is exclusive it returns the next float64 inside the
// range, since parsers would round the fractions between the two.
func lastInside(b *bound, direction int, kinds types) *big.Rat {
	nearest, _ := b.value.Float64()
	if !b.exclusive || kinds == integer || nearest == 0 || math.IsInf(nearest, 0) {
		return b.value
	}
	inside := math.Nextafter(nearest, math.Inf(-direction))
	r, _ := new(big.Rat).SetString(big.NewFloat(inside).Text('e', 16))
	return r
}

// beyond matches the numbers above r if direction is +1, and below it if that is -1. Like equalTo it
// also matches some texts that are no numbers, which does no harm in what is subtracted.
func (c *compiler) beyond(r *big.Rat, direction int) *grammar.Expr {
	onward, back := grammar.Empty, c.Literal("-")
	if direction < 0 {
		onward, back = back, onward
	}
	size := decimal(new(big.Rat).Abs(r))
	if r.Sign() == 0 || r.Sign() == direction {
		return c.Sequence(onward, c.greater(size))
	}
	anySize := c.Sequence(c.digits(1, grammar.Unbounded), c.anyFraction())
	smaller := c.Subtract(anySize, c.Choice(c.greater(size), c.equalTo(size)))
	return c.Choice(c.Sequence(onward, anySize), c.Sequence(back, smaller))
}

func (c *compiler) anyFraction() *grammar.Expr {
	return c.Optional(c.Sequence(c.Literal("."), c.digits(1, grammar.Unbounded)))
}

// equalTo matches a decimal with any trailing zeros.
func (c *compiler) equalTo(decimal string) *grammar.Expr {
	zeros := c.Repeat(c.Literal("0"), 0, grammar.Unbounded)
	if strings.Contains(decimal, ".") {
		return c.Sequence(c.Literal(decimal), zeros)
	}
	e := c.Sequence(c.Literal(decimal), c.Optional(c.Sequence(c.Literal("."), zeros)))
	if decimal == "0" {
		return c.Sequence(c.Optional(c.Literal("-")), e)
	}
	return e
}

// greater matches the numbers without a sign that exceed size: those with more whole digits, and
// those whose first digit to differ is higher.
func (c *compiler) greater(size string) *grammar.Expr {
	whole, part, _ := strings.Cut(size, ".")
	anyDigits := c.digits(0, grammar.Unbounded)
	e := c.Sequence(anyDigits, c.digitFrom('1'), anyDigits)
	for i := len(part) - 1; i >= 0; i-- {
		e = c.Choice(c.Sequence(c.Literal(part[i:i+1]), e), c.Sequence(c.digitFrom(part[i]+1), anyDigits))
	}
	e = c.Sequence(c.Literal("."), e)
	for i := len(whole) - 1; i >= 0; i-- {
		later := len(whole) - 1 - i
		higher := c.Sequence(c.digitFrom(whole[i]+1), c.digits(later, later), c.anyFraction())
		e = c.Choice(c.Sequence(c.Literal(whole[i:i+1]), e), higher)
	}
	return c.Choice(e, c.Sequence(c.digits(len(whole)+1, grammar.Unbounded), c.anyFraction()))
}

// multiples narrows e to the numbers that pass a leaf's multipleOf.
func (c *compiler) multiples(e *grammar.Expr, n *node) *grammar.Expr {
	const maxModulus, maxScale = 100_000, 20
	whole, part, _ := strings.Cut(decimal(n.multipleOf), ".")
	modulus, _ := new(big.Int).SetString(whole+part, 10)
	if modulus.Cmp(big.NewInt(maxModulus)) > 0 || len(part) > maxScale {
		c.fail(errorAt(n.source.members["multipleOf"],
			"cannot be enforced if its digits make more than %d, or it has over %d decimals", maxModulus, maxScale))
		return grammar.Nothing
	}
	return c.Accepted(e, remainders{modulus: int32(modulus.Int64()), scale: int32(len(part))})
}

// remainders accepts the numbers that are multiples of modulus / 10^scale. Its state is the remainder
// of the digits so far, plus modulus times the count of the point and the decimals so far.
type remainders struct{ modulus, scale int32 }

func (m remainders) Next(state int32, b byte) (next int32, ok bool) {
	remainder, read := state%m.modulus, state/m.modulus
	switch {
	case b == '-':
		return state, true
	case b == '.':
		return remainder + m.modulus, read == 0
	case b < '0' || b > '9':
		return 0, false
	case read > m.scale:
		return state, b == '0'
	case read > 0:
		read++
	}
	return (remainder*10+int32(b-'0'))%m.modulus + read*m.modulus, true
}

func (m remainders) Accepts(state int32) bool {
	remainder, read := state%m.modulus, state/m.modulus
	for range m.scale - max(read-1, 0) {
		remainder = remainder * 10 % m.modulus
	}
	return remainder == 0
}
