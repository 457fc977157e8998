package weights

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
)

// Matrices holds packed matrices outside the Go heap. On it they would double
// the heap size at which the collector runs. All are declared first, and have
// no data until Fill reads them together. The zero value is ready to use.
type Matrices struct {
	unfilled []source
	bytes    int
	rounded  int
	region   *vmem.Region
}

// source fills a matrix in parts, each from the next partBytes of a tensor.
type source struct {
	matrix           *asm.Matrix
	tensor           Tensor
	parts, partBytes int // The last may be shorter.
	pack             func(m *asm.Matrix, part int, stored []byte)
}

// Bytes returns the memory that the matrices take once they are filled.
func (s *Matrices) Bytes() int64 { return int64(s.bytes) }

// Rounded returns how many of the matrices are rounded as they are filled.
func (s *Matrices) Rounded() int { return s.rounded }

// Close unmaps the matrices, which must not be used afterwards.
func (s *Matrices) Close() error {
	if s.region == nil {
		return nil
	}
	return s.region.Release()
}

// ByOutput declares a matrix for a tensor of shape [outputs, inputs], keeping its type unless it is Rounded.
func (s *Matrices) ByOutput(t Tensor) (*asm.Matrix, error) {
	if err := t.checkMatrix(); err != nil {
		return nil, err
	}
	if t.transposed {
		return s.ByInput(t.Transpose())
	}
	if t.storedColumn != nil {
		return nil, fmt.Errorf("tensor %q: picked columns can only be outputs", t.Name)
	}
	m := &asm.Matrix{Type: t.Type, In: t.Shape[1], Out: t.Shape[0]}
	pack := (*asm.Matrix).PackPanel
	if t.format != nil {
		m.Coding, pack = t.format.Coding, t.format.PackPanel
	} else if t.roundsTo(m) {
		t.rounding.declare(m)
		pack = t.roundPanel
		s.rounded++
	}
	return s.declare(source{m, t, m.Panels(), asm.TileLanes * int(t.Bytes()/int64(m.Out)), pack}), nil
}

// ByInput declares a matrix for a tensor of shape [inputs, outputs]. Floats are as in ByOutput. Quantized
// weights become F32, since their blocks lie across the outputs.
func (s *Matrices) ByInput(t Tensor) (*asm.Matrix, error) {
	if err := t.checkMatrix(); err != nil {
		return nil, err
	}
	if t.transposed {
		return s.ByOutput(t.Transpose())
	}
	m := &asm.Matrix{Type: t.Type, In: t.Shape[0], Out: t.Shape[1]}
	if t.format != nil {
		m.Type = asm.F32
	}
	whole := t
	whole.storedColumn = nil
	rowBytes := int(t.Bytes() / int64(m.In))
	if t.roundsTo(m) {
		t.rounding.declare(m)
		s.rounded++
		return s.declare(source{m, whole, m.In / asm.GroupSize, asm.GroupSize * rowBytes, t.roundInputs}), nil
	}
	return s.declare(source{m, whole, m.In, rowBytes, t.packInput}), nil
}

// packInput fills in one input's weights from a whole stored row.
func (t Tensor) packInput(m *asm.Matrix, in int, stored []byte) {
	size := m.Type.Size()
	if t.format != nil {
		floats := make([]float32, len(stored)/t.format.Bytes*t.format.Weights)
		t.format.Dequantize(floats, stored)
		stored = make([]byte, len(floats)*size)
		asm.Kernels{}.Narrow(stored, floats, m.Type)
	}
	if t.storedColumn != nil {
		picked := make([]byte, 0, m.Out*size)
		for out := range m.Out {
			picked = append(picked, stored[t.storedColumn(out)*size:][:size]...)
		}
		stored = picked
	}
	m.PackInput(in, stored)
}

func (t Tensor) checkMatrix() error {
	if len(t.Shape) != 2 || min(t.Shape[0], t.Shape[1]) == 0 {
		return fmt.Errorf("tensor %q has shape %v, which is no matrix", t.Name, t.Shape)
	}
	return nil
}

func (s *Matrices) declare(from source) *asm.Matrix {
	s.unfilled = append(s.unfilled, from)
	s.bytes += from.matrix.Bytes()
	return from.matrix
}

// Fill reads and packs all the matrices, on every core. Call it once, while their
// checkpoint is open. Progress is optional, and hears of bytes read, one call at a time.
func (s *Matrices) Fill(ctx context.Context, progress func(done, total int64)) (err error) {
	if err := CheckFit(s.Bytes()); err != nil {
		return err
	}
	s.region, err = vmem.Reserve(s.bytes, true)
	if err != nil {
		return err
	}
	f := filling{progress: progress}
	used := 0
	for i := range s.unfilled {
		from := &s.unfilled[i]
		from.matrix.Data, err = s.region.Use(used, from.matrix.Bytes())
		if err != nil {
			return err
		}
		used += from.matrix.Bytes()
		f.add(from)
	}
	s.unfilled = nil

	group, ctx := errgroup.WithContext(ctx)
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error { return f.work(ctx) })
	}
	return group.Wait()
}

// taskBytes keeps cores on different huge pages, and each one's reads sequential.
const taskBytes = 4 << 20

// filling is the work of Fill. Cores claim tasks across matrices, so that
// thousands of small ones keep them as busy as a large one does.
type filling struct {
	tasks   []task
	claimed atomic.Int64

	reporting   sync.Mutex
	progress    func(done, total int64)
	done, total int64
}

// task is a source's parts from first up to end.
type task struct {
	*source
	first, end int
}

func (f *filling) add(from *source) {
	step := max(taskBytes/from.partBytes, 1)
	for first := 0; first < from.parts; first += step {
		f.tasks = append(f.tasks, task{from, first, min(first+step, from.parts)})
	}
	f.total += from.tensor.Bytes()
}

func (f *filling) work(ctx context.Context) error {
	var buffer []byte
	for ctx.Err() == nil {
		next := int(f.claimed.Add(1)) - 1
		if next >= len(f.tasks) {
			return nil
		}
		t := f.tasks[next]
		var read int64
		buffer = slices.Grow(buffer[:0], t.partBytes)
		for part := t.first; part < t.end; part++ {
			offset := int64(part) * int64(t.partBytes)
			stored := buffer[:min(int64(t.partBytes), t.tensor.Bytes()-offset)]
			if err := t.tensor.Read(stored, offset); err != nil {
				return err
			}
			t.tensor.addToDigest(stored, offset)
			t.pack(t.matrix, part, stored)
			read += int64(len(stored))
		}
		f.report(read)
	}
	return ctx.Err()
}

func (f *filling) report(read int64) {
	if f.progress != nil {
		f.reporting.Lock()
		defer f.reporting.Unlock()
		f.done += read
		f.progress(f.done, f.total)
	}
}
