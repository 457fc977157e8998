package weights

import (
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
)

// Matrices holds packed matrices outside the Go heap, where they would double
// the garbage that the collector puts up with.
type Matrices struct {
	region *vmem.Region
	used   int
}

// NewMatrices reserves address space for each of a checkpoint's matrices, once.
func NewMatrices(c *Checkpoint) (*Matrices, error) {
	size := 0
	for _, name := range c.Names() {
		if t, err := c.Tensor(name); err == nil && t.stored.size > 0 {
			size += packedSize(t.Shape) * t.Type.Size()
		}
	}
	region, err := vmem.Reserve(size, true)
	if err != nil {
		return nil, err
	}
	return &Matrices{region: region}, nil
}

// maxPieces is the most matrices that one is split into. Each is padded to whole panels.
const maxPieces = 4

// packedSize bounds the elements of a matrix, or a stack of them, packed either way.
func packedSize(shape []int) int {
	switch {
	case len(shape) == 2:
		return (shape[0] + maxPieces*asm.TileLanes) * (shape[1] + asm.TileLanes)
	case len(shape) == 3 && shape[1] > 1: // not a depthwise convolution
		return shape[0] * packedSize(shape[1:])
	}
	return 0
}

// Bytes returns the memory in use.
func (s *Matrices) Bytes() int64 { return int64(s.used) }

// Close unmaps the matrices, which must not be used afterwards.
func (s *Matrices) Close() error { return s.region.Release() }

// ByOutput packs a tensor of shape [outputs, inputs], keeping its type.
func (s *Matrices) ByOutput(ctx context.Context, t Tensor) (*asm.Matrix, error) {
	m, err := s.allocate(t, 1, 0)
	if err != nil {
		return nil, err
	}
	rowBytes := m.In * m.Type.Size()
	return m, onAllCores(ctx, m.Panels(), asm.TileLanes*rowBytes, func(panel int, buffer []byte) error {
		err := t.Read(buffer[:m.Width(panel)*rowBytes], int64(panel)*int64(len(buffer)))
		m.PackPanel(panel, buffer)
		return err
	})
}

// ByInput packs a tensor of shape [inputs, outputs], keeping its type.
func (s *Matrices) ByInput(ctx context.Context, t Tensor) (*asm.Matrix, error) {
	m, err := s.allocate(t, 0, 1)
	if err != nil {
		return nil, err
	}
	return m, onAllCores(ctx, m.In, m.Out*m.Type.Size(), func(in int, buffer []byte) error {
		err := t.Read(buffer, int64(in)*int64(len(buffer)))
		m.PackInput(in, buffer)
		return err
	})
}

func (s *Matrices) allocate(t Tensor, inAxis, outAxis int) (_ *asm.Matrix, err error) {
	if len(t.Shape) != 2 || min(t.Shape[0], t.Shape[1]) == 0 {
		return nil, fmt.Errorf("tensor %q has shape %v, which is no matrix", t.Name, t.Shape)
	}
	m := &asm.Matrix{Type: t.Type, In: t.Shape[inAxis], Out: t.Shape[outAxis]}
	if m.Data, err = s.region.Use(s.used, m.Bytes()); err != nil {
		return nil, err
	}
	s.used += m.Bytes()
	return m, nil
}

// onAllCores gives each core a range of the pieces, and a buffer.
func onAllCores(ctx context.Context, pieces, bufferBytes int, do func(piece int, buffer []byte) error) error {
	group, ctx := errgroup.WithContext(ctx)
	cores := min(runtime.GOMAXPROCS(0), pieces)
	for core := range cores {
		group.Go(func() (err error) {
			buffer := make([]byte, bufferBytes)
			for piece := core * pieces / cores; piece < (core+1)*pieces/cores && err == nil; piece++ {
				if err = ctx.Err(); err == nil {
					err = do(piece, buffer)
				}
			}
			return err
		})
	}
	return group.Wait()
}
