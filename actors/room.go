package actors

import "context"

// Room returns how many tokens a new sequence could take now, if no other took any.
func (rt *Runtime) Room(ctx context.Context) (int, error) { return rt.room(ctx, 0, 0) }

// Room returns how many more tokens the sequence could take now, if no other took
// any. Blocks that it shares and has to copy are not counted.
func (s *Sequence) Room(ctx context.Context) (int, error) {
	d, err := s.Describe(ctx)
	if err != nil {
		return 0, err
	}
	return s.rt.room(ctx, d.Length, d.Groups[len(d.Groups)-1].Blocks)
}

// room is for a sequence with so many tokens, and blocks in the last group.
func (rt *Runtime) room(ctx context.Context, length, blocks int) (int, error) {
	stats, err := rt.Stats(ctx)
	if err != nil {
		return 0, err
	}
	bytes := stats.Free + stats.Evictable
	for _, state := range stats.Groups[len(rt.plan.Groups):] {
		lacking := 2 - blocks // of a state and its spare
		if state.Held+lacking > rt.plan.MaxStateBlocks {
			return 0, nil
		} else if length > 0 { // Before, Bytes counts them as growth.
			bytes -= int64(lacking * state.BlockBytes)
		}
	}
	return rt.fit(length, bytes), nil
}
