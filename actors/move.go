package actors

import (
	"errors"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// move does what the sequences need done before they can be attended: it copies
// blocks on write, turns shifted keys, and compacts.
func (s *step) move() error {
	var busy []int
	for i, m := range s.members {
		if len(m.view.Moves) > 0 {
			busy = append(busy, i)
		}
	}
	if len(busy) == 0 {
		return nil
	}
	layers := len(s.rt.layers)
	begun := make([]bool, len(busy)*layers)
	moveLayer := func(_, task int) {
		begun[task] = true
		if m, l := &s.members[busy[task/layers]], &s.rt.layers[task%layers]; l.tensors == nil {
			l.move(s.rt.kernels, m.blocks[l.group], m.view.Tables[l.group].Memory, m.view.Moves[l.group])
		}
	}

	return s.rt.touch(func() error {
		// Moves in place cannot be taken back, so they are finished whatever fails the step.
		err := s.crew.Parallel(len(begun), moveLayer)
		for task := range begun {
			if !begun[task] {
				moveLayer(0, task)
			}
		}
		s.moved = true
		if _, crashed := errors.AsType[*messages.PanicError](err); crashed {
			for _, i := range busy { // Better no sequence than one half moved.
				s.rt.self.root.Stop(s.members[i].Sequence.PID())
			}
		}
		return err
	})
}

func (l *layer) move(k asm.Kernels, to, from [][]byte, moves []private.Move) {
	var cos, sin [asm.MaxHeadDim / 2]float32
	turn := 0 // that they are for
	for _, m := range moves {
		dst, src, slot := to[m.To/l.BlockSize], from[m.From/l.BlockSize], m.To%l.BlockSize
		if src == nil { // pruned
			continue
		}
		if &dst[0] != &src[0] || slot != m.From%l.BlockSize {
			l.copySlots(dst, slot, src, m.From%l.BlockSize, m.Count)
		}
		if m.Turn == 0 || len(l.rope.Frequencies) == 0 {
			continue
		}
		for i := 0; m.Turn != turn && i < len(l.rope.Frequencies); i++ {
			s, c := math.Sincos(float64(m.Turn) * l.rope.Frequencies[i])
			cos[i], sin[i] = float32(c), float32(s)
		}
		turn = m.Turn
		pairs := len(l.rope.Frequencies)
		for at := l.Offset; at < l.Offset+l.BlockBytes(); at += l.Bytes() {
			for i := range m.Count {
				k.RotateKey(&l.Layout, dst[at:], slot+i, cos[:pairs], sin[:pairs], l.rope.Interleaved)
			}
		}
	}
}
