package asm

import (
	"fmt"
	"slices"
	"strings"
)

// Type is the format of stored numbers. Arithmetic is always in float32.
type Type uint8

// The stored formats. The zero value is F16.
const (
	F16 Type = iota
	BF16
	F32
	// Q8 is for the cache alone: 8-bit integers, and a float32 scale for each key and each value.
	Q8
)

var typeNames = []string{F16: "f16", BF16: "bf16", F32: "f32", Q8: "q8"}

// Size returns the bytes of one number, or 0 for an unknown type.
func (t Type) Size() int {
	switch t {
	case F16, BF16:
		return 2
	case F32:
		return 4
	case Q8:
		return 1
	}
	return 0
}

// IsFloat reports whether a number of this type stands alone, without a scale.
func (t Type) IsFloat() bool { return t <= F32 }

func (t Type) String() string { return nameOf(typeNames, t) }

// MarshalText returns the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a type's name in any letter case.
func (t *Type) UnmarshalText(text []byte) error { return parseName(t, "type", typeNames, text) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("unknown(%d)", uint8(value))
	}
	return names[value]
}

func parseName[T ~uint8](value *T, what string, names []string, text []byte) error {
	i := slices.Index(names, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("unknown %s %q: choose from %s", what, text, strings.Join(names, ", "))
	}
	*value = T(i)
	return nil
}
