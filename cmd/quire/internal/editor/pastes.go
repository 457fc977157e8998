package editor

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// A longer paste is folded. The text area lays out all of its text for every key.
const maxPasteBytes, maxPasteLines = 2000, 40

// pastes keeps the pasted texts that a label stands for in a draft.
type pastes struct {
	pairs []string // a label, then its text
}

// fold returns what to show for a pasted text: the text, or a label if it is long or the text area would alter it.
func (p *pastes) fold(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
	if len(text) <= maxPasteBytes && lines <= maxPasteLines && !strings.ContainsFunc(text, altered) {
		return text
	}
	label := fmt.Sprintf("[paste %d: %s, %s]",
		len(p.pairs)/2+1, english.Plural(lines, "line", ""), humanize.Bytes(uint64(len(text))))
	p.pairs = append(p.pairs, label, text)
	return label
}

// altered reports whether the text area drops or replaces a character, as it does a tab.
func altered(r rune) bool { return unicode.IsControl(r) && r != '\n' }

// unfold replaces each label with its text.
func (p *pastes) unfold(shown string) string { return strings.NewReplacer(p.pairs...).Replace(shown) }
