// Package interrupt stops waiting for work that cannot be stopped.
package interrupt

import "context"

// Do returns what work does, or the context's error as soon as there is one. The
// work then runs on to its end, unheeded.
func Do[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	if ctx.Err() == nil {
		go func() {
			var err error
			value, err = work()
			done <- err
		}()
	}
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
