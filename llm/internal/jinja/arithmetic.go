package jinja

import (
	"math"
	"math/big"
	"slices"
)

// operate applies one of + - * / // % and **.
func (b *budget) operate(operator string, x, y Value) Value {
	if t, is := asText(x); is && operator == "%" {
		return b.percentFormat(t, y)
	}
	x, y = defined(x), defined(y)
	m, xIsInt := asInt(x)
	n, yIsInt := asInt(y)
	f, xIsNumber := asFloat(x)
	g, yIsNumber := asFloat(y)
	_, xIsLong := x.(LongInt)
	_, yIsLong := y.(LongInt)
	switch {
	case xIsLong || yIsLong:
	case xIsNumber && yIsNumber && g == 0 && (operator == "/" || operator == "//" || operator == "%"):
		fail("division by zero")
	case xIsInt && yIsInt && operator != "/" && (operator != "**" || n >= 0):
		return operateOnInts(operator, m, n)
	case xIsNumber && yIsNumber:
		return operateOnFloats(operator, f, g)
	case operator == "+":
		return b.concatenate(x, y)
	case operator == "*" && yIsInt:
		return b.repeat(x, integer(y))
	case operator == "*" && xIsInt:
		return b.repeat(y, integer(x))
	}
	fail("%s does not take %s and %s", operator, typeName(x), typeName(y))
	return nil
}

func operateOnInts(operator string, m, n int64) int64 {
	var x, y big.Int
	x.SetInt64(m)
	y.SetInt64(n)
	switch operator {
	case "+":
		x.Add(&x, &y)
	case "-":
		x.Sub(&x, &y)
	case "*":
		x.Mul(&x, &y)
	case "**":
		x.Exp(&x, y.SetInt64(min(n, 64+n%2)), nil) // beyond 64, only the powers of 0, 1 and -1 fit
	case "//":
		x.Quo(x.Sub(&x, big.NewInt(floorMod(m, n))), &y)
	case "%":
		return floorMod(m, n)
	}
	if !x.IsInt64() {
		fail("the result of %s is beyond 64 bits", operator)
	}
	return x.Int64()
}

// floorMod returns the remainder with the sign of the divisor.
func floorMod(m, n int64) int64 {
	rest := m % n
	if rest != 0 && (rest < 0) != (n < 0) {
		rest += n
	}
	return rest
}

func operateOnFloats(operator string, f, g float64) float64 {
	switch operator {
	case "+":
		return f + g
	case "-":
		return f - g
	case "*":
		return f * g
	case "/":
		return f / g
	case "**":
		return math.Pow(f, g)
	}
	rest := math.Mod(f, g)
	if rest != 0 && (rest < 0) != (g < 0) {
		rest += g
	}
	if operator == "%" {
		return math.Copysign(rest, g)
	}
	return math.Round((f - rest) / g)
}

// sum is a chain of "+". It copies strings once, however long the chain is.
func (b *budget) sum(terms []Value) Value {
	if !slices.ContainsFunc(terms, func(v Value) bool {
		t, is := asText(v)
		return !is || t.markup
	}) {
		return b.join(terms, Text{}).value()
	}
	total := terms[0]
	for _, term := range terms[1:] {
		total = b.operate("+", total, term)
	}
	return total
}

// join writes out items with a separator between them.
func (b *budget) join(items []Value, separator Text) Text {
	out := b.newBuilder()
	for i, item := range items {
		if i > 0 {
			out.write(separator)
		}
		out.write(b.str(item))
	}
	return out.text()
}

func (b *budget) concatenate(x, y Value) Value {
	left, xIsText := asText(x)
	if right, is := asText(y); is && xIsText {
		joined := b.join([]Value{b.partOf(right, left), b.partOf(left, right)}, Text{})
		joined.markup = left.markup || right.markup
		return joined.value()
	}
	first, xIsList := x.(*List)
	second, yIsList := y.(*List)
	if !xIsList || !yIsList || first.kind != second.kind {
		fail("+ does not take %s and %s", typeName(x), typeName(y))
	}
	b.allowItems(len(first.Items) + len(second.Items))
	return &List{slices.Concat(first.Items, second.Items), first.kind}
}

func (b *budget) repeat(x Value, count int) Value {
	count = max(count, 0)
	if l, is := x.(*List); is {
		b.fits(int64(count), len(l.Items)*bytesPerItem)
		b.allowItems(count * len(l.Items))
		return &List{slices.Repeat(l.Items, count), l.kind}
	}
	t := text(x)
	b.fits(int64(count), len(t.String))
	out := b.newBuilder()
	for i := 0; i < count && t.String != ""; i++ {
		out.write(t)
	}
	return out.like(t)
}
