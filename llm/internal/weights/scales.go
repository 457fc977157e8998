package weights

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
	"github.com/quire/quire/llm/internal/settings"
)

// Safetensors files keep quantized weights as two tensors, of codes and of scales. Here they become one.

// Quantization is what config.json says about such pairs. The zero value is for a model without any.
type Quantization struct {
	method                  string
	blockRows, blockColumns int // that share a scale in FP8
}

// ReadQuantization reads quantization_config, and refuses the methods that are not implemented.
func ReadQuantization(config *settings.Object) Quantization {
	const key = "quantization_config"
	inner := config.Inner(key)
	q := Quantization{method: settings.Get(inner, "quant_method", "")}
	switch q.method {
	case "":
		config.Only(key)
	case "fp8":
		inner.Only("fmt", "e4m3")
		size := settings.Get(inner, "weight_block_size", []int{128, 128})
		if len(size) != 2 || slices.Min(size) < 1 {
			inner.Refuse("weight_block_size", "it must be two whole numbers above 0")
			return Quantization{}
		}
		q.blockRows, q.blockColumns = size[0], size[1]
	default:
		inner.Only("quant_method", "mxfp4", "fp8")
	}
	return q
}

// JoinScales replaces each pair by one tensor, which has the name of the codes and the shape of the weights.
// Call it before anything else uses the checkpoint.
func (c *Checkpoint) JoinScales(q Quantization) error {
	codesSuffix, scalesSuffix, join := "_blocks", "_scales", joinMXFP4
	switch q.method {
	case "":
		return nil
	case "fp8":
		codesSuffix, scalesSuffix, join = "", "_scale_inv", q.joinFP8
	}
	for _, name := range c.Names() {
		stem, isScales := strings.CutSuffix(name, scalesSuffix)
		codes, hasCodes := c.tensors[stem+codesSuffix]
		if !isScales || !hasCodes {
			continue
		}
		scales := c.tensors[name]
		joined, err := join(codes, scales)
		if err != nil {
			return fmt.Errorf("%s: tensors %q, of %s %v, and %q, of %s %v, are no pair of %s codes and scales: %w",
				c.path, codes.name, codes.dtype, codes.shape, name, scales.dtype, scales.shape, q.method, err)
		}
		c.tensors[codes.name] = joined
		delete(c.tensors, name)
	}
	return nil
}

const mxfp4Bytes = 1 + asm.GroupSize/2 // of a block: an exponent and the codes

// joinMXFP4 reads as ggml's blocks.
func joinMXFP4(codes, scales storedTensor) (storedTensor, error) {
	const codeBytes = mxfp4Bytes - 1
	if codes.dtype != "U8" || scales.dtype != "U8" || len(scales.shape) < 2 || scales.size == 0 ||
		!slices.Equal(codes.shape, append(slices.Clone(scales.shape), codeBytes)) {
		return storedTensor{}, fmt.Errorf("both must be U8 and not empty, with %d bytes for each scale", codeBytes)
	}
	shape := slices.Clone(scales.shape)
	shape[len(shape)-1] *= asm.GroupSize
	return codes.derive("MXFP4", shape, scales.size, mxfp4Bytes, func(blocks []byte, first, count int64) error {
		stored := make([]byte, len(blocks))
		exponents, pairs := stored[:count], stored[count:]
		if err := scales.readAt(exponents, first); err != nil {
			return err
		}
		if err := codes.readAt(pairs, first*codeBytes); err != nil {
			return err
		}
		for i, exponent := range exponents {
			quant.SetMXFP4(blocks[i*mxfp4Bytes:], exponent, pairs[i*codeBytes:])
		}
		return nil
	}), nil
}

// joinFP8 reads as BF16, whose rounding is a sixteenth of FP8's own.
func (q Quantization) joinFP8(codes, scales storedTensor) (storedTensor, error) {
	scaleType, ok := floatTypes[scales.dtype]
	rank := len(codes.shape)
	if codes.dtype != "F8_E4M3" || !ok || rank < 2 || codes.size == 0 {
		return storedTensor{}, errors.New("they must be matrices of F8_E4M3, and of F32, F16 or BF16")
	}
	rows, columns := codes.shape[rank-2], codes.shape[rank-1]
	down, across := (rows-1)/q.blockRows+1, (columns-1)/q.blockColumns+1
	if want := append(slices.Clone(codes.shape[:rank-2]), down, across); !slices.Equal(scales.shape, want) {
		return storedTensor{}, fmt.Errorf("blocks of %d × %d need scales of shape %v",
			q.blockRows, q.blockColumns, want)
	}
	k, err := asm.Select(asm.Auto) // Every tier converts alike.
	rowBytes := columns * asm.BF16.Size()
	fill := func(dst []byte, first, count int64) error {
		stored, values := make([]byte, int(count)*columns), make([]float32, columns)
		if err := codes.readAt(stored, first*int64(columns)); err != nil {
			return err
		}
		storedScales, factors := make([]byte, across*scaleType.Size()), make([]float32, across)
		for i := range int(count) {
			matrix, row := (first+int64(i))/int64(rows), int((first+int64(i))%int64(rows))
			if i == 0 || row%q.blockRows == 0 {
				at := (matrix*int64(down) + int64(row/q.blockRows)) * int64(len(storedScales))
				if err := scales.readAt(storedScales, at); err != nil {
					return err
				}
				k.Widen(factors, storedScales, scaleType)
			}
			scaleE4M3(values, stored[i*columns:], factors, q.blockColumns)
			k.Narrow(dst[i*rowBytes:], values, asm.BF16)
		}
		return nil
	}
	return codes.derive("BF16", codes.shape, codes.size/int64(columns), int64(rowBytes), fill), err
}

// scaleE4M3 sets values to FP8 numbers, each run of width times its own factor.
func scaleE4M3(values []float32, stored []byte, factors []float32, width int) {
	for block, factor := range factors {
		first := block * width
		for i := range min(width, len(values)-first) {
			values[first+i] = e4m3[stored[first+i]] * factor
		}
	}
}

// e4m3 has the value of each byte: a sign, 4 bits of exponent with a bias of 7, and 3 of mantissa.
// There is no infinity, and all ones are NaN.
var e4m3 = func() (values [256]float32) {
	for code := range 128 {
		exponent, mantissa := code>>3, code&7
		value := math.Ldexp(float64(8+mantissa), exponent-10)
		if exponent == 0 {
			value = math.Ldexp(float64(mantissa), -9)
		} else if code == 127 {
			value = math.NaN()
		}
		values[code], values[128+code] = float32(value), float32(-value)
	}
	return values
}()
