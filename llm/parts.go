package llm

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/tokenizer"
)

// parts splits one answer to a chat into reasoning, content and calls, and ends it at a stop string in the
// content. Its offsets count the characters that the parser has been given.
type parts struct {
	parser *reply.Parser
	// marked decodes with the special tokens that the parser must see. It is nil if there are none.
	marked *tokenizer.Stream
	ids    *callIDs
	scored *contentTokens // nil without log-probabilities

	parsed      int         // characters
	heldOffsets []int       // for each byte of the content that the stopper holds
	heldText    []textPiece // Text that a stop string may still cut off
}

// textPiece is one token's Text, with its offset.
type textPiece struct {
	text   string
	offset int
}

// split fills in a token's Text and parts, given the text that it adds.
func (p *parts) split(token *Token, text string, stops *stopper) {
	last := token.Finish != ""
	marked := text
	if p.marked != nil {
		marked = decode(p.marked, token)
	}
	p.heldText = append(p.heldText, textPiece{text, p.parsed})
	if p.scored != nil && token.ID != NoToken {
		p.scored.add(token, p.parsed)
	}
	p.parsed += utf8.RuneCountInString(marked)

	delta := p.parse(marked, token.Finish)
	token.Reasoning = delta.Reasoning
	for _, call := range delta.Calls {
		piece := CallDelta{Index: call.Index, Name: call.Name, Arguments: call.Arguments}
		if call.Name != "" {
			piece.ID = p.ids.of(token.Sample, call.Index)
		}
		token.Calls = append(token.Calls, piece)
	}
	// No stop string reaches across a call.
	token.Content, token.Stop = stops.pass(delta.Content, last || len(delta.Calls) > 0)
	offsets := p.heldOffsets[:len(token.Content)]
	p.heldOffsets = p.heldOffsets[len(token.Content):]

	settled := p.settled(last)
	if p.scored != nil {
		token.ContentTokens = p.scored.match(token.Content, offsets, settled, last || token.Stop != "")
	}
	if len(stops.stops) == 0 {
		settled = math.MaxInt
	}
	token.Text = p.releaseText(settled)
}

// parse gives text to the parser, and appends the offsets of the new content to heldOffsets.
func (p *parts) parse(text string, finish Finish) reply.Delta {
	delta := p.parser.Push(text)
	p.heldOffsets = append(p.heldOffsets, p.parser.Offsets()...)
	if finish != "" {
		end := p.parser.CutOff
		if finish == Stopped {
			end = p.parser.Flush
		}
		rest := end()
		p.heldOffsets = append(p.heldOffsets, p.parser.Offsets()...)
		delta.Reasoning += rest.Reasoning
		delta.Content += rest.Content
		delta.Calls = slices.Concat(delta.Calls, rest.Calls)
	}
	return delta
}

// settled returns the offset before which nothing will still become content or be cut off.
func (p *parts) settled(last bool) int {
	switch {
	case len(p.heldOffsets) > 0:
		return p.heldOffsets[0]
	case last:
		return math.MaxInt
	}
	return p.parser.Settled()
}

// releaseText returns the held Text before an offset.
func (p *parts) releaseText(end int) (text string) {
	var released []byte
	for len(p.heldText) > 0 && p.heldText[0].offset < end {
		piece := &p.heldText[0]
		for piece.text != "" && piece.offset < end {
			_, size := utf8.DecodeRuneInString(piece.text)
			released = append(released, piece.text[:size]...)
			piece.text = piece.text[size:]
			piece.offset++
		}
		if piece.text == "" {
			p.heldText = p.heldText[1:]
		}
	}
	return string(released)
}
