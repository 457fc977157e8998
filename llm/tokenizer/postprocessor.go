package tokenizer

import (
	"errors"
	"fmt"
	"slices"
)

// frame is the ids that a post-processor puts before and after a single text.
type frame struct {
	before, after []int32
}

func newFrame(c *component, vocab *vocabulary) (frame, error) {
	if c == nil {
		return frame{}, nil
	}
	switch c.Type {
	case "ByteLevel": // adjusts only offsets, which we do not report
		return frame{}, nil
	case "TemplateProcessing":
		return templateFrame(c, vocab)
	case "Sequence":
		var all frame
		for _, member := range c.Processors {
			outer, err := newFrame(member, vocab)
			if err != nil {
				return frame{}, err
			}
			all = frame{slices.Concat(outer.before, all.before), slices.Concat(all.after, outer.after)}
		}
		return all, nil
	}
	return frame{}, unsupported("type", c.Type)
}

func templateFrame(c *component, vocab *vocabulary) (frame, error) {
	var f frame
	side := &f.before
	texts := 0
	for _, item := range c.Single {
		if item.SpecialToken == nil {
			side = &f.after
			texts++
			continue
		}
		name := item.SpecialToken.ID
		special, ok := c.SpecialTokens[name]
		if !ok {
			return frame{}, fmt.Errorf("%q is missing from special_tokens", name)
		}
		for _, id := range special.IDs {
			if _, ok := vocab.token(id); !ok {
				return frame{}, fmt.Errorf("%q has id %d, which is not in the vocabulary", name, id)
			}
		}
		*side = append(*side, special.IDs...)
	}
	if texts != 1 {
		return frame{}, errors.New(`the template "single" must hold the text exactly once`)
	}
	return f, nil
}

// wrap adds the frame's ids before and after ids, skipping a side that is already there.
func (f frame) wrap(ids []int32) []int32 {
	if n := len(f.before); n > len(ids) || !slices.Equal(ids[:n], f.before) {
		ids = slices.Concat(f.before, ids)
	}
	text := ids[len(f.before):]
	if n := len(f.after); n > len(text) || !slices.Equal(text[len(text)-n:], f.after) {
		ids = append(ids, f.after...)
	}
	return ids
}
