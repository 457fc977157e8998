package tokenizer

import (
	"errors"
	"fmt"
	"sync"
)

// Input is what an encoder, such as BERT, is given.
type Input struct {
	IDs       []int32 // with the tokens that the model adds around each text
	TypeIDs   []int32 // one for each id; BERT tells the two texts of a pair apart by them
	Truncated bool    // some of the text was left out
}

// EncodeInput returns the input for a text, as transformers does. Unlike [Tokenizer.Encode], it adds the tokens
// around the text even if the text has them too.
//
// Past the limit of [Tokenizer.WithLimit], the error wraps [ErrTooLong], unless truncate is set: then the text
// loses its end, or its start if the model's files say so. Without a limit, nothing is ever cut.
func (t *Tokenizer) EncodeInput(text string, truncate bool) (Input, error) {
	room := t.limit - (len(t.frame.single) - 1)
	ids, err := t.encodeUpTo(text, room, truncate)
	if err != nil {
		return Input{}, err
	}
	in := Input{Truncated: len(ids) > room}
	in.IDs, in.TypeIDs = t.frame.single.fill(t.keep(ids, room))
	return in, nil
}

// PairsWith returns a function that is [Tokenizer.EncodeInput] for two texts, such as a query and a document. The
// first text is not encoded anew for each pair. The function is safe for concurrent use.
//
// Truncation takes tokens from the longer text until both are as long, and then from both: transformers'
// "longest_first".
func (t *Tokenizer) PairsWith(first string, truncate bool) func(second string) (Input, error) {
	room := t.limit - max(len(t.frame.pair)-2, 0)
	encodeFirst := sync.OnceValues(func() ([]int32, error) { return t.encodeUpTo(first, room, truncate) })
	encodeAllOfFirst := sync.OnceValues(func() ([]int32, error) { return t.encodeUpTo(first, noLimit, true) })
	return func(second string) (Input, error) {
		if t.frame.pair == nil {
			return Input{}, errors.New("the tokenizer has no template for a pair of texts")
		}
		a, err := encodeFirst()
		if err != nil {
			return Input{}, err
		}
		b, err := t.encodeUpTo(second, room, truncate)
		if err != nil {
			return Input{}, err
		}
		in := Input{Truncated: len(a)+len(b) > room}
		if in.Truncated && !truncate {
			return Input{}, tooLong(t.limit)
		}
		if len(a) > room && len(b) > room && room%2 == 1 { // The odd token goes to the longer text.
			a, err = encodeAllOfFirst()
			if err != nil {
				return Input{}, err
			}
			b, err = t.encodeUpTo(second, len(a), true)
			if err != nil {
				return Input{}, err
			}
		}
		keepA, keepB := shareRoom(len(a), len(b), room)
		in.IDs, in.TypeIDs = t.frame.pair.fill(t.keep(a, keepA), t.keep(b, keepB))
		return in, nil
	}
}

// shareRoom returns how many tokens each of two texts may keep. Of two as long, the second counts as the longer.
func shareRoom(first, second, room int) (forFirst, forSecond int) {
	forShorter := min(first, second, room/2)
	if first > second {
		return room - forShorter, forShorter
	}
	return forShorter, room - forShorter
}

// encodeUpTo returns the ids of a text that should fit in room tokens. If it does not and truncate is set, it
// returns more than room ids, from the end that truncation keeps.
func (t *Tokenizer) encodeUpTo(text string, room int, truncate bool) ([]int32, error) {
	if err := checkUTF8(text); err != nil {
		return nil, fmt.Errorf("text: %w", err)
	}
	if room < 0 {
		return nil, tooLong(t.limit)
	}
	out := &output{limit: room, truncating: truncate}
	if truncate && t.truncatesLeft {
		out.limit = noLimit
	}
	err := t.encodeInto(out, text)
	switch {
	case err != nil && !errors.Is(err, ErrTooLong):
		return nil, err
	case err != nil && !truncate:
		return nil, tooLong(t.limit)
	}
	return out.ids.slice(), nil
}

// keep truncates ids to at most n.
func (t *Tokenizer) keep(ids []int32, n int) []int32 {
	n = min(n, len(ids))
	if t.truncatesLeft {
		return ids[len(ids)-n:]
	}
	return ids[:n]
}
