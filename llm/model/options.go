package model

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
	"github.com/quire/quire/llm/internal/weights"
)

// Options say how a model is loaded. The zero value keeps the weights as they are stored.
type Options struct {
	Kernels asm.Tier
	// Progress hears of the bytes read, one call at a time.
	Progress func(done, total int64)
	// Quantize is "q8_0" or "q4_0", and rounds the matrices that are stored as floats to that type. Tables of
	// tokens and the output layer become q8_0 under either. Routers and tables of positions stay as they are.
	Quantize string
	// BF16Products rounds those matrices and their inputs to bf16 instead, for the processor's bf16
	// instructions. It needs AVX512_BF16.
	BF16Products bool
}

// roundings is how a model's floats are rounded as they are loaded. With nil they are not.
type roundings struct {
	name   string
	layers *weights.Rounding
	// tables is for tables of tokens and the output layer, which lose most from few bits.
	tables *weights.Rounding
}

func (o Options) roundings(k asm.Kernels) (roundings, error) {
	toQ8, toQ4 := &weights.Rounding{Quantize: quant.ToQ8}, &weights.Rounding{Quantize: quant.ToQ4}
	toBF16 := &weights.Rounding{}
	switch name := strings.ToLower(o.Quantize); {
	case o.BF16Products && name != "":
		return roundings{}, errors.New("weights are quantized or get bf16 products, not both")
	case o.BF16Products:
		return roundings{"bf16 products", toBF16, toBF16}, k.CheckPairs()
	case name == "":
		return roundings{}, nil
	case name == "q8_0":
		return roundings{name, toQ8, toQ8}, nil
	case name == "q4_0":
		return roundings{name, toQ4, toQ8}, nil
	}
	return roundings{}, fmt.Errorf("weights cannot be quantized to %q as they load: choose q8_0 or q4_0", o.Quantize)
}

// Check returns an error if no model could be loaded with the options.
func (o Options) Check() error {
	kernels, err := asm.Select(o.Kernels)
	if err == nil {
		_, err = o.roundings(kernels)
	}
	return err
}
