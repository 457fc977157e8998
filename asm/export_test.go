package asm

// WithoutDotProducts returns the kernels as a processor without VNNI or its like runs them.
func (k Kernels) WithoutDotProducts() Kernels { return Kernels{tier: k.tier} }
