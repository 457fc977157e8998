//go:build !race

package race

// Enabled reports whether the race detector is built in.
const Enabled = false

// Read reports that x is read.
func Read[T any]([]T) {}

// Write reports that x is written.
func Write[T any]([]T) {}
