// Package kind says what each kind of layer keeps, so that sequences, the pool
// and attention need no case for any of them.
package kind

// Kind is one way of remembering the past. Equal kinds compare equal.
type Kind interface {
	// Horizon returns the lowest position that a query at a position sees. It
	// never falls as the position rises, so what lies below can be dropped, and
	// a sequence can go on wherever all from there up is present.
	Horizon(position int) int
	// Reach returns the most keys that a query sees among n consecutive positions.
	Reach(n int) int
	String() string
}

// Of returns the kind of a layer with a window of that size, or with 0 none.
func Of(window int, chunked bool) Kind {
	switch {
	case window == 0:
		return Full{}
	case chunked:
		return Chunked{window}
	}
	return Window{window}
}
