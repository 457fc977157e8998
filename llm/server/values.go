package server

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// values is a set of values that a field may have.
type values struct {
	words   string // for an error, after "must be"
	contain func(b *body, field string) bool
}

// satisfying returns the values that decode as a T and pass a test.
func satisfying[T any](words string, test func(T) bool) values {
	return values{words, func(b *body, field string) bool {
		var value T
		decoded := b.is(field, &value)
		return decoded && test(value)
	}}
}

var absent = values{"left out", func(*body, string) bool { return false }}

var (
	negative    = satisfying("below 0", func(x float64) bool { return x < 0 })
	notPositive = satisfying("at most 0", func(x float64) bool { return x <= 0 })
	aboveHalf   = satisfying("above 0.5", func(x float64) bool { return x > 0.5 })
	atLeastOne  = satisfying("at least 1", func(x float64) bool { return x >= 1 })
)

var withoutPrewarm = satisfying("without prewarm", func(options struct{ Prewarm bool }) bool {
	return !options.Prewarm
})

type contextEdit struct{ Keep any }

var keepingAll = satisfying(`a list of edits that keep "all"`, func(management struct{ Edits []contextEdit }) bool {
	return !slices.ContainsFunc(management.Edits, func(edit contextEdit) bool { return edit.Keep != "all" })
})

type adapter struct{ Scale float64 }

var unusedAdapters = satisfying("a list whose every scale is 0", func(adapters []adapter) bool {
	return !slices.ContainsFunc(adapters, func(a adapter) bool { return a.Scale != 0 })
})

// oneOf returns the values of some JSON texts.
func oneOf(texts ...string) values {
	return values{strings.Join(texts, " or "), func(b *body, field string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return sameJSON([]byte(text), b.fields[field]) })
	}}
}

// orWhen admits every value while another field turns the feature off.
func (v values) orWhen(other string, off values) values {
	return values{v.words, func(b *body, field string) bool { return v.contain(b, field) || off.contain(b, other) }}
}

// sameJSON reports whether two texts encode the same value, as 1 and 1.0 do.
func sameJSON(a, b []byte) bool {
	var x, y any
	errX := json.Unmarshal(a, &x)
	errY := json.Unmarshal(b, &y)
	return errX == nil && errY == nil && reflect.DeepEqual(x, y)
}
