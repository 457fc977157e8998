package schema

import (
	"math"
	"math/big"
	"strings"
)

// keywordReaders has the keywords that set conditions of their own, from draft 4 to 2020-12.
// Any other that is no logical keyword either is an annotation, as the standard has it.
var keywordReaders = map[string]func(c *compiler, k *keywords, v *value){
	"type":   readType,
	"format": readFormat,

	"minimum":          readBound,
	"maximum":          readBound,
	"exclusiveMinimum": readBound,
	"exclusiveMaximum": readBound,
	"multipleOf":       readMultipleOf,

	"minLength": func(c *compiler, k *keywords, v *value) { k.length.low = c.count(v) },
	"maxLength": func(c *compiler, k *keywords, v *value) { k.length.high = c.count(v) },
	"pattern":   func(c *compiler, k *keywords, v *value) { k.pattern = c.textOf(v) },

	"minItems":    func(c *compiler, k *keywords, v *value) { k.itemCount.low = c.count(v) },
	"maxItems":    func(c *compiler, k *keywords, v *value) { k.itemCount.high = c.count(v) },
	"prefixItems": func(c *compiler, k *keywords, v *value) { k.prefixItems = c.parseList(v) },
	"items":       readItems,

	"minProperties":        func(c *compiler, k *keywords, v *value) { k.propertyCount.low = c.count(v) },
	"maxProperties":        func(c *compiler, k *keywords, v *value) { k.propertyCount.high = c.count(v) },
	"required":             func(c *compiler, k *keywords, v *value) { k.required = c.strings(v) },
	"additionalProperties": func(c *compiler, k *keywords, v *value) { k.additional = c.parse(v) },
	"propertyNames":        func(c *compiler, k *keywords, v *value) { k.propertyNames = c.parse(v) },
	"properties":           readProperties,
	"patternProperties":    readPatternProperties,

	"uniqueItems":           refuseUnless("false", array),
	"contains":              refuseUnless("", array),
	"unevaluatedItems":      refuseUnless("true", array),
	"unevaluatedProperties": refuseUnless("true", object),
	"$dynamicRef":           refuseUnless("", anyType),
	"$recursiveRef":         refuseUnless("", anyType),
}

// refuseUnless returns the reader of a keyword that cannot be enforced on some types, unless it is
// the boolean with which it has no effect.
func refuseUnless(harmless string, types types) func(*compiler, *keywords, *value) {
	return func(_ *compiler, k *keywords, v *value) {
		if v.kind != boolean || v.text != harmless {
			k.refusals = append(k.refusals, refusal{types, errorAt(v, "cannot be enforced")})
		}
	}
}

func (c *compiler) textOf(v *value) *value {
	if v.kind != text {
		c.fail(errorAt(v, "must be a string"))
	}
	return v
}

func readType(c *compiler, k *keywords, v *value) {
	names := []string{v.text}
	if v.kind != text {
		names = c.strings(v)
	}
	k.types = 0
	for _, name := range names {
		if typeNames[name] == 0 {
			c.fail(errorAt(v, "has %.40q, which is no type of JSON Schema", name))
		}
		k.types |= typeNames[name]
	}
}

// readFormat also knows OpenAPI's formats of integers.
func readFormat(c *compiler, k *keywords, v *value) {
	limit := func(low, high int64) {
		k.limit(&bound{value: big.NewRat(low, 1)}, &bound{value: big.NewRat(high, 1)})
	}
	switch c.textOf(v).text {
	case "int32":
		limit(math.MinInt32, math.MaxInt32)
	case "int64":
		limit(math.MinInt64, math.MaxInt64)
	}
	k.format = v
}

func readBound(c *compiler, k *keywords, v *value) {
	exclusive := strings.HasPrefix(v.name, "exclusive")
	if exclusive && v.kind == boolean {
		return // Draft 4's form, which is read with the bound that it belongs to.
	}
	if !exclusive {
		flag := v.parent.member("exclusiveM"+v.name[1:], boolean)
		exclusive = flag != nil && flag.text == "true"
	}
	b := &bound{c.rational(v), exclusive}
	if strings.HasSuffix(v.name, "inimum") {
		k.limit(b, nil)
	} else {
		k.limit(nil, b)
	}
}

// limit narrows the range of numbers. Either bound may be nil.
func (k *keywords) limit(minimum, maximum *bound) {
	k.minimum = tighter(k.minimum, minimum, +1)
	k.maximum = tighter(k.maximum, maximum, -1)
}

// tighter returns the bound that lies further in a direction: up for minimums, down for maximums.
func tighter(a, b *bound, direction int) *bound {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	if order := b.value.Cmp(a.value); order == direction || order == 0 && b.exclusive {
		return b
	}
	return a
}

func readMultipleOf(c *compiler, k *keywords, v *value) {
	k.multipleOf = c.rational(v)
	if k.multipleOf.Sign() <= 0 {
		c.fail(errorAt(v, "must be above 0"))
	}
}

// readItems also takes a list, which up to draft 2019-09 is the prefix.
func readItems(c *compiler, k *keywords, v *value) {
	if v.kind != array {
		k.items = c.parse(v)
		return
	}
	k.prefixItems = c.parseList(v)
	if others := v.parent.members["additionalItems"]; others != nil {
		k.items = c.parse(others)
	}
}

func readProperties(c *compiler, k *keywords, v *value) {
	for _, property := range c.itemsOf(v, object) {
		k.setProperty(property.name, c.parse(property))
	}
}

func readPatternProperties(c *compiler, k *keywords, v *value) {
	for _, property := range c.itemsOf(v, object) {
		k.patterned = append(k.patterned, patternProperty{c.search(v, property.name), c.parse(property)})
	}
}
