package editor

import (
	"math"
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"
)

// burstGap is the longest pause between the keys of one burst. Some terminals do not mark a paste, and none
// does during an answer. Such text arrives as a burst, in which Enter is a line break unless it comes last.
const burstGap = 10 * time.Millisecond

// burstCheck asks whether the burst still has the length that it had burstGap ago.
type burstCheck struct{ length int }

// draft is the message being edited. It is a tea.Model.
type draft struct {
	area    textarea.Model
	pastes  *pastes
	entries []string // the history, and then the new message
	entry   int      // the one in the text area
	burst   []byte   // keys that are not in the text area yet
	view    tea.View

	ended, sent bool
}

func newDraft(history []string, pastes *pastes) *draft {
	area := textarea.New()
	plain := textarea.Styles{Cursor: textarea.CursorStyle{Blink: true}}
	plain.Focused.Placeholder = plain.Focused.Placeholder.Faint(true)
	area.SetStyles(plain)
	area.SetVirtualCursor(false)
	area.SetPromptFunc(len(Prompt), func(row textarea.PromptInfo) string {
		if row.LineNumber == 0 {
			return Prompt
		}
		return indent
	})
	area.ShowLineNumbers = false
	area.DynamicHeight = true
	area.MaxWidth = 0
	area.MaxContentHeight = math.MaxInt32 // Otherwise MaxHeight limits the text, and not only its view.
	area.KeyMap.Paste.Unbind()            // These two would run other programs to reach the clipboard.
	area.KeyMap.CopySelection.Unbind()
	area.Focus()
	return &draft{area: area, pastes: pastes, entries: append(slices.Clone(history), ""), entry: len(history)}
}

func (d *draft) Init() tea.Cmd { return nil }

func (d *draft) View() tea.View { return d.view }

func (d *draft) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	if d.ended {
		return d, nil
	}
	var command tea.Cmd
	switch m := message.(type) {
	case tea.KeyPressMsg:
		if text := textOf(m); text != "" {
			return d, d.extendBurst(text)
		}
		d.insertBurst()
		command = d.press(m)
	case burstCheck:
		if len(d.burst) != m.length {
			return d, d.checkBurst()
		}
		command = d.endBurst()
	case tea.PasteMsg:
		d.insertBurst()
		d.insert(d.pastes.fold(m.Content))
	case tea.WindowSizeMsg:
		d.area.MaxHeight = max(m.Height-1, 1)
		d.area.SetWidth(m.Width)
	}
	d.render()
	return d, command
}

func (d *draft) render() {
	d.view = tea.View{}
	if !d.ended {
		d.view = tea.NewView(d.area.View())
		d.view.Cursor = d.area.Cursor()
	}
}

// textOf returns the text that a key types, if any. Enter is a carriage return.
func textOf(key tea.KeyPressMsg) string {
	switch key.String() {
	case "enter", "ctrl+m":
		return "\r"
	case "ctrl+j", "alt+enter", "shift+enter":
		return "\n"
	case "tab":
		return "\t"
	}
	return key.Text
}

func (d *draft) extendBurst(text string) tea.Cmd {
	d.burst = append(d.burst, text...)
	if len(d.burst) > len(text) {
		return nil // A check is on its way.
	}
	return d.checkBurst()
}

func (d *draft) checkBurst() tea.Cmd {
	check := burstCheck{len(d.burst)}
	if check.length == 0 {
		return nil
	}
	return tea.Tick(burstGap, func(time.Time) tea.Msg { return check })
}

// endBurst inserts the burst, and sends the message if its last key was Enter.
func (d *draft) endBurst() tea.Cmd {
	text, entered := strings.CutSuffix(string(d.burst), "\r")
	d.burst = []byte(text)
	d.insertBurst()
	if !entered {
		return nil
	}
	d.sent = true
	return d.end()
}

func (d *draft) insertBurst() {
	text := string(d.burst)
	d.burst = nil
	if text == "\t" { // The Tab key alone is no paste. The text area makes it spaces.
		d.insert(text)
	} else if text != "" {
		d.insert(d.pastes.fold(text))
	}
}

func (d *draft) insert(text string) { d.area, _ = d.area.Update(tea.PasteMsg{Content: text}) }

func (d *draft) end() tea.Cmd {
	d.ended = true
	return tea.Quit
}

// press handles a key that types no text.
func (d *draft) press(key tea.KeyPressMsg) tea.Cmd {
	row := d.area.LineInfo()
	onFirstRow := d.area.Line() == 0 && row.RowOffset == 0
	onLastRow := d.area.Line() == d.area.LineCount()-1 && row.RowOffset == row.Height-1
	switch name := key.String(); {
	case name == "ctrl+d" && d.area.Value() == "":
		return d.end()
	case name == "ctrl+c":
		d.recall(len(d.entries) - 1)
		d.area.Reset()
		d.area.Placeholder = "Ctrl-D leaves"
	case name == "ctrl+z":
		return tea.Suspend
	case name == "ctrl+l":
		return tea.ClearScreen
	case name == "ctrl+p", name == "up" && onFirstRow:
		d.recall(d.entry - 1)
	case name == "ctrl+n", name == "down" && onLastRow:
		d.recall(d.entry + 1)
	default:
		d.area, _ = d.area.Update(key)
	}
	return nil
}

// recall shows another entry, if there is one. Edits to the entry that it leaves last until a message is sent.
func (d *draft) recall(entry int) {
	if entry < 0 || entry >= len(d.entries) {
		return
	}
	d.entries[d.entry] = d.area.Value()
	d.entry = entry
	d.area.Reset()
	d.insert(d.entries[entry])
}
