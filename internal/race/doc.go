// Package race tells the race detector of memory that assembly touches, which
// it cannot see for itself. In other builds it compiles to nothing.
package race
