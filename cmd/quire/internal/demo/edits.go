package demo

import "github.com/quire/quire/actors"

func (s *session) copy(a arguments) (any, error) {
	n, err := a.sequence.Count(s.ctx, a.from, a.to)
	if err != nil {
		return nil, err
	}
	err = s.grow(a.target, n, func(target *actors.Sequence) (err error) {
		n, err = a.sequence.CopyTo(s.ctx, target, a.from, a.to)
		return err
	})
	return n, err
}

func (s *session) remove(a arguments) (any, error) {
	return a.sequence.Remove(s.ctx, a.from, a.to)
}

func (s *session) removeFromAll(a arguments) (any, error) {
	return s.runtime.Remove(s.ctx, a.from, a.to)
}

func (s *session) truncate(a arguments) (any, error) {
	return a.sequence.Truncate(s.ctx, a.number)
}

func (s *session) shift(a arguments) (any, error) {
	return a.sequence.Shift(s.ctx, a.from, a.to, a.number)
}

func (s *session) divide(a arguments) (any, error) {
	return a.sequence.Divide(s.ctx, a.from, a.to, a.number)
}

func (s *session) compact(a arguments) (any, error) { return a.sequence.Compact(s.ctx) }

func (s *session) compactAll(arguments) (any, error) { return s.runtime.Compact(s.ctx) }

func (s *session) clear(arguments) (any, error) { return s.runtime.Clear(s.ctx) }

func (s *session) forget(arguments) (any, error) { return "ok", s.runtime.Forget(s.ctx) }
