package reply

import "strings"

// callReader reads one call, from its head to the end of its arguments.
type callReader interface {
	read(in *input) status
}

// call is the call that is being read. It becomes certain with the first piece of its arguments.
type call struct {
	sink  sink
	tools *toolbox
	// unmarked says that the usual opener is missing, so that only the name of a tool on offer makes it a call.
	unmarked bool

	name      string
	announced bool
	whole     bool // all its arguments have been written
}

// setName reports whether the call may have a name.
func (c *call) setName(name string) bool {
	c.name = name
	return name != "" && (!c.unmarked || c.tools.byName[name] != nil)
}

func (c *call) write(arguments string) {
	if !c.announced {
		c.sink.beginCall(c.name)
		c.announced = true
	}
	c.sink.arguments(arguments)
}

// headReader reads a call whose name stands in markup before its arguments.
type headReader struct {
	call      *call
	pieces    []string // of the head, still to come
	word      []byte
	arguments callReader
}

func (r *headReader) read(in *input) status {
	for len(r.pieces) > 0 {
		if result := r.readPiece(in); result != matched {
			return result
		}
		r.pieces = r.pieces[1:]
	}
	result := r.arguments.read(in)
	r.call.whole = result == matched
	return result
}

func (r *headReader) readPiece(in *input) status {
	piece := r.pieces[0]
	if piece != nameHole && piece != idHole {
		return in.acceptLoosely(piece)
	}
	if len(r.word) == 0 {
		in.takeSpace()
	}
	more, whole := in.takeWord(nameEnders(r.pieces[1]))
	r.word = append(r.word, more...)
	if !whole {
		return waiting
	}
	word := string(r.word)
	r.word = nil
	if piece == idHole {
		return matched
	}
	if allowed := r.call.setName(word); !allowed {
		return failed
	}
	return matched
}

// nameEnders returns the characters that a tool's name cannot have before some markup.
func nameEnders(following string) string {
	if strings.HasPrefix(following, ":") {
		return keyEnders
	}
	return wordEnders
}

// newLiteralArguments returns a reader for arguments that stand between brackets.
func newLiteralArguments(a *argumentSyntax, write func(string)) *literalReader {
	return &literalReader{write: write, isArguments: true, isJSON: a.isJSON(), quote: a.Values.Quote}
}
