package gguf

import "fmt"

// Metadata holds a header's keys. A value is a bool, string, int64 or float64,
// a slice of one of these, or a []any of slices. Unsigned numbers too large
// for an int64 come as float64.
type Metadata map[string]any

// Value is what [Get] can return.
type Value interface {
	bool | string | int | int64 | float64 | []bool | []string | []int64 | []float64
}

// Get returns the value of a key that must be there. An integer also serves as a float64.
func Get[T Value](m Metadata, key string) (T, error) {
	var want T
	value, ok := m[key]
	if !ok {
		return want, fmt.Errorf("metadata key %s is missing", key)
	}
	if n, ok := value.(int64); ok {
		switch any(want).(type) {
		case int:
			if int64(int(n)) != n {
				return want, fmt.Errorf("metadata key %s is %d, which is too large", key, n)
			}
			value = int(n)
		case float64:
			value = float64(n)
		}
	}
	got, ok := value.(T)
	if !ok {
		return want, fmt.Errorf("metadata key %s is %s, not %s", key, describe(value), describe(want))
	}
	return got, nil
}

// GetOr is [Get] for a key that may be absent.
func GetOr[T Value](m Metadata, key string, absent T) (T, error) {
	if _, ok := m[key]; !ok {
		return absent, nil
	}
	return Get[T](m, key)
}

func describe(value any) string {
	switch value.(type) {
	case bool:
		return "a boolean"
	case string:
		return "a string"
	case int, int64:
		return "an integer"
	case float64:
		return "a float"
	case []bool:
		return "an array of booleans"
	case []string:
		return "an array of strings"
	case []int64:
		return "an array of integers"
	case []float64:
		return "an array of floats"
	default:
		return "an array of arrays"
	}
}
