package model

import (
	"fmt"
	"strings"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
)

// Options say how a model is loaded. The zero value keeps the weights as they are stored.
type Options struct {
	Kernels asm.Tier
	// Progress hears of the bytes read, one call at a time.
	Progress func(done, total int64)
	// Quantize is "q8_0" or "q4_0", and rounds the matrices that are stored as floats to that type. Tables of
	// tokens and the output layer become q8_0 under either. Routers and tables of positions stay as they are.
	Quantize string
}

// roundings is how a model's floats are quantized as they are loaded. With nil they are not.
type roundings struct {
	layers *quant.Rounding
	// tables is for tables of tokens and the output layer, which lose most from few bits.
	tables *quant.Rounding
}

func (o Options) roundings() (roundings, error) {
	switch strings.ToLower(o.Quantize) {
	case "":
		return roundings{}, nil
	case "q8_0":
		return roundings{layers: quant.ToQ8, tables: quant.ToQ8}, nil
	case "q4_0":
		return roundings{layers: quant.ToQ4, tables: quant.ToQ8}, nil
	}
	return roundings{}, fmt.Errorf("weights cannot be quantized to %q as they load: choose q8_0 or q4_0", o.Quantize)
}

// Check returns an error if no model could be loaded with the options.
func (o Options) Check() error {
	if _, err := asm.Select(o.Kernels); err != nil {
		return err
	}
	_, err := o.roundings()
	return err
}

// arithmetic names the options that change a model's results. It is empty if none does.
func (o Options) arithmetic() string {
	if o.Quantize == "" {
		return ""
	}
	return " as " + strings.ToLower(o.Quantize)
}
