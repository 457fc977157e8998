package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

// String returns the summary, the map and the sequences.
func (d *Dump) String() string { return d.Summary() + d.Map() + d.BySequence() }

// Summary returns the pool's figures.
func (d *Dump) Summary() string {
	text := fmt.Sprintf("%s held, %s cached, %s free; sequences: %d; tokens: %d, distinct: %d\n",
		size(d.Stats.Held), size(d.Stats.Evictable), size(d.Stats.Free),
		len(d.Sequences), d.Tokens.Total, d.Tokens.Distinct)
	for g, s := range d.Stats.Groups {
		text += fmt.Sprintf("group %d (%s): %d blocks held, %d of them shared, %d cached; %d hits, %d evictions",
			g, s.Name, s.Held, s.Shared, s.Evictable, s.Hits, s.Evictions)
		if s.Lost > 0 {
			text += fmt.Sprintf("; %d lost by sequences", s.Lost)
		}
		text += "\n"
	}
	if d.Stats.SparseTokens > 0 {
		text += fmt.Sprintf("%d tokens prefilled sparsely\n", d.Stats.SparseTokens)
	}
	return text
}

// Map draws a character for each block, by number, and a legend. It shows no
// more than a line of the free blocks at the end.
func (d *Dump) Map() string {
	const (
		width   = 64
		letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	)
	marks, legend := d.marks(letters)
	var cells []byte
	for _, b := range d.Blocks {
		cells = append(cells, strings.Repeat(".", b.Number-len(cells))...)
		owner := slices.IndexFunc(b.Runs, func(r DumpedRun) bool { return len(r.Owners) > 0 })
		switch {
		case b.Holders == 0:
			cells = append(cells, '~')
		case b.Holders > 1:
			cells = append(cells, '*')
		case b.State != nil && len(b.State.Owners) > 0:
			cells = append(cells, marks[b.State.Owners[0]])
		case owner >= 0:
			cells = append(cells, marks[b.Runs[owner].Owners[0]])
		default:
			cells = append(cells, '+')
		}
	}
	free := int(d.Stats.Free/int64(d.Stats.Groups[0].BlockBytes)) - (len(cells) - len(d.Blocks))
	cells = append(cells, strings.Repeat(".", min(max(free, 0), width-len(cells)%width))...)

	var text strings.Builder
	for first := 0; first < len(cells); first += width {
		fmt.Fprintf(&text, "%6d  %s\n", first, cells[first:min(first+width, len(cells))])
	}
	if slices.Contains(cells, '+') {
		legend += "+ in a step, or pinned  "
	}
	return text.String() + "        " + legend + "* shared  ~ cached  . free\n"
}

// marks gives each sequence a letter: the first of its label, if that is free.
func (d *Dump) marks(letters string) (marks map[string]byte, legend string) {
	marks = map[string]byte{}
	for _, s := range d.Sequences {
		if marks[s.Label] != 0 {
			continue
		}
		if letters == "" {
			marks[s.Label] = '#'
			continue
		}
		at := max(strings.IndexByte(letters, s.Label[0]), 0)
		marks[s.Label] = letters[at]
		if s.Label != letters[at:at+1] {
			legend += fmt.Sprintf("%c %s  ", letters[at], plain(s.Label))
		}
		letters = letters[:at] + letters[at+1:]
	}
	if letters == "" {
		legend += "# others  "
	}
	return marks, legend
}

// BySequence lists each sequence's runs with their blocks, a dash for a pruned or evicted one.
func (d *Dump) BySequence() string {
	var text strings.Builder
	for _, s := range d.Sequences {
		fmt.Fprintf(&text, "sequence %s: %d tokens", plain(s.Label), s.Length)
		for _, hole := range s.Holes {
			fmt.Fprintf(&text, ", none at %s", span(hole.From, hole.To-hole.From))
		}
		if len(s.State) > 0 {
			fmt.Fprintf(&text, ", state in block %s", strings.Trim(fmt.Sprint(s.State), "[]"))
		}
		text.WriteString("\n")
		for g, holding := range s.Groups {
			var lost []string
			for _, r := range holding.Evicted {
				lost = append(lost, span(r.From, r.To-r.From))
			}
			if lost != nil {
				fmt.Fprintf(&text, "  group %d has lost positions %s\n", g, strings.Join(lost, ", "))
			}
		}
		for _, r := range s.Runs {
			blocks := strings.ReplaceAll(strings.Trim(fmt.Sprint(r.Blocks), "[]"), "-1", "-")
			fmt.Fprintf(&text, "  positions %-11s block %-7s slots %-7s %s\n",
				span(r.Position, len(r.Tokens)), blocks, span(r.Slot, len(r.Tokens)), r.content())
		}
	}
	return text.String()
}

// ByBlock lists each block's slots with their positions and owners.
func (d *Dump) ByBlock() string {
	var text strings.Builder
	for _, b := range d.Blocks {
		fmt.Fprintf(&text, "block %d of group %d\n", b.Number, b.Group)
		if state := b.State; state != nil && state.Tokens > 0 {
			fmt.Fprintf(&text, "  state after %d tokens  %s\n", state.Tokens, owners(state.Owners, state.Cached))
		} else if state != nil {
			fmt.Fprintf(&text, "  being written\n")
		}
		for _, r := range b.Runs {
			fmt.Fprintf(&text, "  slots %-7s positions %-11s %-16s %s\n",
				span(r.Slot, len(r.Tokens)), span(r.Position, len(r.Tokens)), owners(r.Owners, r.Cached), r.content())
		}
	}
	return text.String()
}

func owners(labels []string, cached bool) string {
	var names []string
	for _, label := range labels {
		names = append(names, plain(label))
	}
	if cached {
		names = append(names, "(cached)")
	}
	return strings.Join(names, " ")
}

func (r *DumpedRun) content() string {
	if r.Text != "" {
		return strconv.Quote(r.Text)
	}
	return fmt.Sprint(r.Tokens)
}

// span spells n numbers from first on, both ends included.
func span(first, n int) string {
	if n == 1 {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, first+n-1)
}

// plain quotes a label that could pass for something else, or steer a terminal.
func plain(label string) string {
	needsQuotes := func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' || r == unicode.ReplacementChar }
	if strings.ContainsFunc(label, needsQuotes) {
		return strconv.Quote(label)
	}
	return label
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
