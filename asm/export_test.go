package asm

import "github.com/quire/quire/internal/vmem/guard"

// MoveTo puts the inputs between guard pages.
func (q *Quantized) MoveTo(a *guard.Arena) { q.groups = guard.Clone(a, q.groups) }

// WithoutDotProducts returns the kernels as a processor without VNNI or SDOT runs them.
func (k Kernels) WithoutDotProducts() Kernels { return Kernels{tier: k.tier} }
