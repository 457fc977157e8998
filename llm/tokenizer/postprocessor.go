package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// maxLayoutSize bounds the tokens that a template puts around texts.
const maxLayoutSize = 1024

// frame is what a post-processor makes of a single text, and of a pair.
type frame struct {
	single layout
	pair   layout // nil if the file has no usable one
}

// layout lists texts and the special tokens around them, in order.
type layout []slot

// slot is the place of a text or of one special token.
type slot struct {
	text       int // 0 for the first text and 1 for the second, or none for a token
	id, typeID int32
}

func textSlot(text int, typeID int32) slot { return slot{text: text, typeID: typeID} }
func tokenSlot(id, typeID int32) slot      { return slot{none, id, typeID} }

// bareFrame adds no tokens.
var bareFrame = frame{layout{textSlot(0, 0)}, layout{textSlot(0, 0), textSlot(1, 1)}}

func bertFrame(cls, sep int32) frame {
	single := layout{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0)}
	return frame{single, slices.Concat(single, layout{textSlot(1, 1), tokenSlot(sep, 1)})}
}

func robertaFrame(cls, sep int32) frame {
	single := layout{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0)}
	return frame{single, slices.Concat(single, layout{tokenSlot(sep, 0), textSlot(1, 0), tokenSlot(sep, 0)})}
}

// templateItem is an element of a TemplateProcessing's template.
type templateItem struct {
	SpecialToken, Sequence *struct {
		ID     string
		TypeID int32 `json:"type_id"`
	}
}

// tokenAndID is the id in a pair such as ["[CLS]", 101].
type tokenAndID int32

func (t *tokenAndID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[2]any{new(string), (*int32)(t)})
}

func newFrame(c *component, vocab *vocabulary) (frame, error) {
	if c == nil {
		return bareFrame, nil
	}
	switch c.Type {
	case "ByteLevel": // adjusts only offsets, which we do not report
		return bareFrame, nil
	case "BertProcessing":
		return clsAndSep(c, vocab, bertFrame)
	case "RobertaProcessing":
		return clsAndSep(c, vocab, robertaFrame)
	case "TemplateProcessing":
		single, err := templateLayout(c, c.Single, vocab)
		if err != nil {
			return frame{}, err
		}
		if !single.holds(0) {
			return frame{}, errors.New(`the template "single" must hold the text exactly once`)
		}
		pair, err := templateLayout(c, c.Pair, vocab)
		if err != nil || !pair.holds(0, 1) {
			pair = nil // Chat models need none.
		}
		return frame{single, pair}, nil
	case "Sequence":
		all := bareFrame
		for _, member := range c.Processors {
			outer, err := newFrame(member, vocab)
			if err != nil {
				return frame{}, err
			}
			all = outer.around(all)
		}
		return all, nil
	}
	return frame{}, unsupported("type", c.Type)
}

func clsAndSep(c *component, vocab *vocabulary, build func(cls, sep int32) frame) (frame, error) {
	if c.CLS == nil || c.SEP == nil {
		return frame{}, fmt.Errorf("%s needs both cls and sep", c.Type)
	}
	cls, sep := int32(*c.CLS), int32(*c.SEP)
	return build(cls, sep), cmp.Or(checkID(vocab, "cls", cls), checkID(vocab, "sep", sep))
}

func checkID(vocab *vocabulary, name string, id int32) error {
	if _, ok := vocab.token(id); !ok {
		return fmt.Errorf("%q has id %d, which is not in the vocabulary", name, id)
	}
	return nil
}

func templateLayout(c *component, items []templateItem, vocab *vocabulary) (layout, error) {
	var l layout
	for _, item := range items {
		switch {
		case item.SpecialToken != nil:
			name := item.SpecialToken.ID
			special, ok := c.SpecialTokens[name]
			if !ok {
				return nil, fmt.Errorf("%q is missing from special_tokens", name)
			}
			if len(l)+len(special.IDs) > maxLayoutSize {
				return nil, fmt.Errorf("a template is past the limit of %d tokens", maxLayoutSize)
			}
			for _, id := range special.IDs {
				if err := checkID(vocab, name, id); err != nil {
					return nil, err
				}
				l = append(l, tokenSlot(id, item.SpecialToken.TypeID))
			}
		case item.Sequence == nil:
			return nil, errors.New("an item of a template is neither a SpecialToken nor a Sequence")
		case item.Sequence.ID == "B":
			l = append(l, textSlot(1, item.Sequence.TypeID))
		default:
			l = append(l, textSlot(0, item.Sequence.TypeID))
		}
	}
	return l, nil
}

// holds reports whether l has each of texts once, and no other.
func (l layout) holds(texts ...int) bool {
	var found []int
	for _, s := range l {
		if s.text != none {
			found = append(found, s.text)
		}
	}
	slices.Sort(found)
	return slices.Equal(found, texts)
}

// around returns the frame that applies inner and then f. Python has no pair layout for two that both add tokens.
func (f frame) around(inner frame) frame {
	switch {
	case inner.isBare():
		return f
	case f.isBare():
		return inner
	}
	at := f.single.firstText()
	return frame{single: slices.Concat(f.single[:at], inner.single, f.single[at+1:])}
}

func (f frame) isBare() bool {
	return slices.Equal(f.single, bareFrame.single) && slices.Equal(f.pair, bareFrame.pair)
}

func (l layout) firstText() int {
	return slices.IndexFunc(l, func(s slot) bool { return s.text != none })
}

// fill puts the ids of texts in their places.
func (l layout) fill(texts ...[]int32) (ids, typeIDs []int32) {
	size := len(l)
	for _, text := range texts {
		size += len(text)
	}
	ids = make([]int32, 0, size)
	typeIDs = make([]int32, 0, size)
	for _, s := range l {
		if s.text == none {
			ids = append(ids, s.id)
		} else {
			ids = append(ids, texts[s.text]...)
		}
		for len(typeIDs) < len(ids) {
			typeIDs = append(typeIDs, s.typeID)
		}
	}
	return ids, typeIDs
}

// wrap adds the tokens before and after a single text, skipping a side that is already there.
func (f frame) wrap(ids []int32) []int32 {
	at := f.single.firstText()
	before, _ := f.single[:at].fill()
	after, _ := f.single[at+1:].fill()
	if n := len(before); n > len(ids) || !slices.Equal(ids[:n], before) {
		ids = slices.Concat(before, ids)
	}
	text := ids[len(before):]
	if n := len(after); n > len(text) || !slices.Equal(text[len(text)-n:], after) {
		ids = append(ids, after...)
	}
	return ids
}
