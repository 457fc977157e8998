package layout

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// resumesAnywhere is for a kind that can resume wherever its blocks are cached.
type resumesAnywhere struct{}

func (resumesAnywhere) LastResumable(n int) int { return n }

// full sees every token.
type full struct{ resumesAnywhere }

func (full) FirstVisible(int) int { return 0 }
func (full) MaxVisible(n int) int { return n }
func (full) String() string       { return "full" }

// window sees the last size positions, its own included.
type window struct {
	resumesAnywhere
	size int
}

func (w window) FirstVisible(position int) int { return max(position-w.size+1, 0) }
func (w window) MaxVisible(n int) int          { return min(n, w.size) }
func (w window) String() string                { return "window " + strconv.Itoa(w.size) }

// chunked sees back to the last multiple of size.
type chunked struct {
	resumesAnywhere
	size int
}

func (c chunked) FirstVisible(position int) int { return position / c.size * c.size }
func (c chunked) MaxVisible(n int) int          { return min(n, c.size) }
func (c chunked) String() string                { return "chunks of " + strconv.Itoa(c.size) }

// keptWhole is a caller's kind under KeepWindows: it drops nothing, and resumes where the kind does.
type keptWhole struct{ messages.Kind }

func (keptWhole) FirstVisible(int) int { return 0 }
func (keptWhole) MaxVisible(n int) int { return n }
func (k keptWhole) String() string     { return k.Kind.String() + ", kept whole" }

// kindOf returns what a layer with keys and values sees.
func kindOf(declared *messages.Layer) messages.Kind {
	switch {
	case declared.Kind != nil:
		return declared.Kind
	case declared.Window == 0:
		return full{}
	case declared.Chunked:
		return chunked{size: declared.Window}
	}
	return window{size: declared.Window}
}

// keptKind returns what such a layer keeps.
func keptKind(declared *messages.Layer, keepWindows bool) messages.Kind {
	switch {
	case !keepWindows:
		return kindOf(declared)
	case declared.Kind != nil:
		return keptWhole{declared.Kind}
	}
	return full{}
}

// checkKind tries a caller's kind on every position up to 2¹⁶, and on ever fewer beyond.
func checkKind(kind messages.Kind) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("its kind panics: %v", value)
		}
	}()
	if kind.String() == "" {
		return errors.New("its kind has no name")
	}
	previousFirst, mostSeen, previousMax := 0, 0, 0
	for at := int64(0); at <= attention.MaxPosition; at += 1 + at>>16*(at>>8) {
		position := int(at)
		first, most, resumable := kind.FirstVisible(position), kind.MaxVisible(position+1), kind.LastResumable(position)
		mostSeen = max(mostSeen, position-first+1)
		switch {
		case first < previousFirst || first > position:
			return fmt.Errorf("FirstVisible(%d) of its kind %q is %d, but must be from %d to %d",
				position, kind, first, previousFirst, position)
		case most < max(mostSeen, previousMax) || most > position+1:
			return fmt.Errorf("MaxVisible(%d) of its kind %q is %d, but must be from %d to %d",
				position+1, kind, most, max(mostSeen, previousMax), position+1)
		case resumable < 0 || resumable > position || kind.LastResumable(resumable) != resumable:
			return fmt.Errorf("LastResumable(%d) of its kind %q is %d, but must be a resumable length from 0 to %d",
				position, kind, resumable, position)
		}
		previousFirst, previousMax = first, most
	}
	return nil
}
