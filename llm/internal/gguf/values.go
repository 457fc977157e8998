package gguf

import (
	"fmt"
	"math"
	"slices"
)

const minMetadataEntrySize = 8 + 4 + 1 // the key's length, the type, a byte

type valueType uint32

const (
	uint8Value valueType = iota
	int8Value
	uint16Value
	int16Value
	uint32Value
	int32Value
	float32Value
	boolValue
	stringValue
	arrayValue
	uint64Value
	int64Value
	float64Value
)

// valueSizes are in bytes: for strings and arrays, of empty ones.
var valueSizes = [...]int{
	uint8Value: 1, int8Value: 1, uint16Value: 2, int16Value: 2, uint32Value: 4, int32Value: 4,
	uint64Value: 8, int64Value: 8, float32Value: 4, float64Value: 8, boolValue: 1, stringValue: 8, arrayValue: 12,
}

func (r *reader) metadata(count int) (Metadata, error) {
	metadata := Metadata{}
	for i := range count {
		key := r.text(maxNameSize)
		if r.err != nil {
			return nil, fmt.Errorf("metadata key %d of %d: %w", i+1, count, r.err)
		}
		if _, ok := metadata[key]; ok {
			return nil, fmt.Errorf("metadata key %.100q appears twice", key)
		}
		metadata[key] = r.value()
		if r.err != nil {
			return nil, fmt.Errorf("metadata key %.100q: %w", key, r.err)
		}
	}
	return metadata, nil
}

func (r *reader) valueType() valueType {
	t := r.unsigned(4)
	if t >= uint64(len(valueSizes)) {
		r.fail(fmt.Errorf("unknown value type %d", t))
		return 0
	}
	return valueType(t)
}

func (r *reader) value() any {
	switch values := r.values(r.valueType(), 1, 0).(type) {
	case []bool:
		return values[0]
	case []string:
		return values[0]
	case []int64:
		return values[0]
	case []float64:
		return values[0]
	default:
		return values.([]any)[0]
	}
}

// values reads a slice of n values that lie inside depth arrays.
func (r *reader) values(t valueType, n, depth int) any {
	size := valueSizes[t]
	switch t {
	case boolValue:
		return repeat(r, n, func() bool { return r.unsigned(size) != 0 })
	case stringValue:
		return repeat(r, n, func() string { return r.text(maxHeaderSize) })
	case arrayValue:
		return repeat(r, n, func() any { return r.array(depth + 1) })
	case float32Value:
		return repeat(r, n, func() float64 { return float64(math.Float32frombits(uint32(r.unsigned(size)))) })
	case float64Value:
		return repeat(r, n, func() float64 { return math.Float64frombits(r.unsigned(size)) })
	case int8Value, int16Value, int32Value, int64Value:
		spare := 64 - 8*size
		return repeat(r, n, func() int64 { return int64(r.unsigned(size)<<spare) >> spare })
	default:
		return floatsIfHuge(repeat(r, n, func() int64 { return int64(r.unsigned(size)) }))
	}
}

func (r *reader) array(depth int) any {
	if depth > maxNesting {
		r.fail(fmt.Errorf("arrays are nested more than %d deep", maxNesting))
		return nil
	}
	t := r.valueType()
	n := r.count("array elements", valueSizes[t], maxElements)
	r.elements += n
	if r.elements > maxElements {
		r.fail(fmt.Errorf("the arrays together are past the limit of %d elements", maxElements))
		return nil
	}
	return r.values(t, n, depth)
}

func repeat[T any](r *reader, n int, read func() T) []T {
	values := make([]T, n)
	for i := 0; i < n && r.err == nil; i++ {
		values[i] = read()
	}
	return values
}

// floatsIfHuge keeps unsigned numbers past int64, such as hashes, from passing as negative ones.
func floatsIfHuge(values []int64) any {
	if !slices.ContainsFunc(values, func(v int64) bool { return v < 0 }) {
		return values
	}
	floats := make([]float64, len(values))
	for i, v := range values {
		floats[i] = float64(uint64(v))
	}
	return floats
}
