package tokenizer

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// decoder is tokenizer.json's chain of decoders, sorted into steps that can run
// as tokens arrive:
//
//	edits to each token → its bytes → characters → edits to the text → trimming its ends
type decoder struct {
	tokenEdits   []edit
	byteLevel    bool
	byteFallback bool
	textEdits    []edit
	trim         trim
	hasRegex     bool // among tokenEdits

	fused bool // while building: the chain so far has joined the tokens into one
}

// edit rewrites a token or a stretch of text, which may be the first.
type edit func(text string, first bool, m *meter) string

// trim removes copies of a character from both ends of a text, up to a limit for each end.
type trim struct {
	char        string
	start, stop int
}

func newDecoder(c *component) (decoder, error) {
	var d decoder
	if c == nil {
		d.tokenEdits = []edit{spaceBetween}
		return d, nil
	}
	err := d.append(c)
	return d, err
}

// append adds one decoder to the chain. It refuses the orders whose output could
// not be streamed, since a later token would change text already given out.
func (d *decoder) append(c *component) error {
	if c == nil {
		return nil
	}
	if d.trim != (trim{}) {
		return unsupported("after a Strip of the whole text, type", c.Type)
	}
	switch c.Type {
	case "Sequence":
		for _, member := range c.Decoders {
			if err := d.append(member); err != nil {
				return err
			}
		}
		return nil
	case "ByteLevel", "ByteFallback":
		if d.joined() {
			return misplaced(c.Type)
		}
		d.byteLevel = c.Type == "ByteLevel"
		d.byteFallback = c.Type == "ByteFallback"
		d.fused = d.byteLevel
		return nil
	case "Fuse":
		d.fused = true
		return nil
	case "Replace":
		return d.appendReplace(c)
	case "Metaspace":
		return d.appendMetaspace(c)
	case "WordPiece":
		if d.joined() {
			return misplaced(c.Type)
		}
		d.appendEdit(joinWordPieces(c.Prefix, c.Cleanup))
		return nil
	case "Strip":
		return d.appendStrip(c)
	}
	return unsupported("type", c.Type)
}

// joined reports whether the next decoder may see the text of several tokens at once.
func (d *decoder) joined() bool { return d.fused || d.byteFallback }

func misplaced(what string) error {
	return fmt.Errorf("%s is not supported after ByteLevel, ByteFallback or Fuse", what)
}

func (d *decoder) appendEdit(e edit) {
	if d.joined() {
		d.textEdits = append(d.textEdits, e)
	} else {
		d.tokenEdits = append(d.tokenEdits, e)
	}
}

func (d *decoder) appendReplace(c *component) error {
	p, err := c.pattern()
	if err != nil {
		return err
	}
	if d.joined() && (c.Pattern.Regex != nil || utf8.RuneCountInString(*c.Pattern.String) > 1) {
		return misplaced("Replace of more than one character")
	}
	d.appendEdit(func(text string, _ bool, m *meter) string { return span{text: text}.replace(p, c.Content, m).text })
	d.hasRegex = d.hasRegex || c.Pattern.Regex != nil
	return nil
}

func (d *decoder) appendMetaspace(c *component) error {
	replacement, scheme, err := c.metaspace()
	if err != nil {
		return err
	}
	allFirst := d.fused
	d.appendEdit(func(text string, first bool, _ *meter) string {
		if (first || allFirst) && scheme != "never" {
			return strings.ReplaceAll(text, replacement, "")
		}
		return strings.ReplaceAll(text, replacement, " ")
	})
	return nil
}

func (d *decoder) appendStrip(c *component) error {
	if utf8.RuneCountInString(c.Content) != 1 {
		return fmt.Errorf("the Strip content %q is not one character", c.Content)
	}
	t := trim{c.Content, c.Start, c.Stop}
	switch {
	case d.fused:
		d.trim = t
	case d.byteFallback:
		return unsupported("between ByteFallback and Fuse, type", c.Type)
	default:
		d.appendEdit(func(token string, _ bool, _ *meter) string {
			token, _ = cutRepeated(strings.CutPrefix, token, t.char, t.start)
			token, _ = cutRepeated(strings.CutSuffix, token, t.char, t.stop)
			return token
		})
	}
	return nil
}

// cutRepeated cuts char off text up to limit times, and says how often it did.
func cutRepeated(cut func(text, char string) (string, bool), text, char string, limit int) (string, int) {
	count := 0
	for ; count < limit; count++ {
		rest, ok := cut(text, char)
		if !ok {
			break
		}
		text = rest
	}
	return text, count
}

// spaceBetween is what Python does for a tokenizer without a decoder.
func spaceBetween(token string, first bool, _ *meter) string {
	if first {
		return token
	}
	return " " + token
}

// bytesOf returns the bytes of a token, which need not be whole characters.
func (d *decoder) bytesOf(token string, first bool) string {
	token = applyEdits(d.tokenEdits, token, first)
	if d.byteLevel {
		return unspellBytes(token)
	}
	if d.byteFallback && len(token) == len("<0xE2>") &&
		strings.HasPrefix(token, "<0x") && strings.HasSuffix(token, ">") {
		if value, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
			return string([]byte{byte(value)})
		}
	}
	return token
}

// checkPatterns refuses a pattern that takes too long on some token, since decoding cannot fail.
func (d *decoder) checkPatterns(tokens []string) error {
	if !d.hasRegex {
		return nil
	}
	m := newMeter(0)
	for _, token := range tokens {
		m.maxSteps += stepsPerByte * int64(len(token))
		for _, first := range []bool{false, true} {
			text := token
			for _, e := range d.tokenEdits {
				text = e(text, first, m)
			}
		}
	}
	return m.err
}

func applyEdits(edits []edit, text string, first bool) string {
	if len(edits) == 0 {
		return text
	}
	m := &meter{maxSteps: math.MaxInt64}
	for _, e := range edits {
		text = e(text, first, m)
	}
	return text
}
